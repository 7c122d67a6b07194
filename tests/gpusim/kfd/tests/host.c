// Usage: host SCENARIO [CODE_OBJECT ...]. A plain HIP program, with a code object for each GPU.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

typedef void *Handle;
int hipGetDeviceCount(int *), hipSetDevice(int), hipDeviceGetName(char *, int, int);
int hipMalloc(int **, size_t), hipHostMalloc(int **, size_t, unsigned), hipFree(void *);
int hipHostRegister(void *, size_t, unsigned), hipMemcpy(void *, const void *, size_t, int);
int hipModuleLoad(Handle *, const char *), hipModuleGetFunction(Handle *, Handle, const char *);
int hipModuleLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, Handle, void **, void **);
int hipStreamCreateWithFlags(Handle *, unsigned), hipStreamWaitEvent(Handle, Handle, unsigned);
int hipStreamSynchronize(Handle), hipDeviceSynchronize(void);
int hipLaunchHostFunc(Handle, void (*)(void *), void *);
int hipEventCreate(Handle *), hipEventRecord(Handle, Handle);
int hipEventElapsedTime(float *, Handle, Handle);

#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define HIP(call) EXPECT((call) == 0)

enum { COUNT = 1000, BYTES = COUNT * sizeof(int), ANY_DIRECTION = 4, NON_BLOCKING = 1 };

static Handle kernel;

static int scale(Handle stream, int *out, const int *in, int factor) {
    unsigned count = COUNT;
    void *arguments[] = {&out, &in, &factor, &count};
    return hipModuleLaunchKernel(kernel, 8, 1, 1, 128, 1, 1, 0, stream, arguments, NULL);
}

static void fill_late(void *values) {
    usleep(50000);
    for (int i = 0; i < COUNT; i++) ((int *)values)[i] = 7 * i;
}

// Pinned memory, then the device's, then registered memory, across two streams.
static void compute(void) {
    int *pinned, *device, *registered = malloc(BYTES), copied[COUNT];
    Handle first, second, start, end;
    float milliseconds;
    HIP(hipHostMalloc(&pinned, BYTES, 0));
    HIP(hipMalloc(&device, BYTES));
    HIP(hipHostRegister(registered, BYTES, 0));
    HIP(hipStreamCreateWithFlags(&first, NON_BLOCKING));
    HIP(hipStreamCreateWithFlags(&second, NON_BLOCKING));
    HIP(hipEventCreate(&start));
    HIP(hipEventCreate(&end));
    HIP(hipEventRecord(start, first));
    HIP(hipLaunchHostFunc(first, fill_late, pinned));
    HIP(scale(first, device, pinned, 3));
    HIP(hipEventRecord(end, first));
    HIP(hipStreamWaitEvent(second, end, 0));
    HIP(scale(second, registered, device, 5));
    HIP(hipStreamSynchronize(second));
    HIP(hipMemcpy(copied, device, BYTES, ANY_DIRECTION));
    for (int i = 0; i < COUNT; i++) EXPECT(copied[i] == 22 * i && registered[i] == 111 * i);
    HIP(hipEventElapsedTime(&milliseconds, start, end));
    EXPECT(milliseconds > 0);
}

static void misuse(const char *scenario) {
    int *device, *other = malloc(BYTES);
    HIP(hipMalloc(&device, BYTES));
    HIP(scale(NULL, device, device, 1));
    HIP(hipDeviceSynchronize());
    if (!strcmp(scenario, "host-reads-device")) exit(*(volatile int *)device);
    if (!strcmp(scenario, "overrun")) other = device + COUNT;  // its page ends 24 values later
    if (!strcmp(scenario, "freed")) HIP(hipMalloc(&other, BYTES) || hipFree(other));
    if (!strcmp(scenario, "wild")) other = (int *)0xdeadbeefdeadbee0;
    // HIP 7 aborts all the same if it may dump core.
    EXPECT(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    printf("HIP's status is %d\n", scale(NULL, other, device, 1) ?: hipDeviceSynchronize());
}

int main(int argument_count, char **arguments) {
    EXPECT(argument_count >= 2);
    const char *scenario = arguments[1];
    int count = 0;
    if (open("/dev/kfd", O_RDWR) < 0) printf("/dev/kfd: %m\n");
    if (hipGetDeviceCount(&count) != 0) puts("no device");
    for (int device = 0; device < count; device++) {
        char name[64];
        Handle module;
        HIP(hipDeviceGetName(name, sizeof name, device));
        puts(name);
        if (!strcmp(scenario, "list")) continue;
        HIP(hipSetDevice(device));
        HIP(hipModuleLoad(&module, arguments[2 + device]));
        HIP(hipModuleGetFunction(&kernel, module, "scale"));
        strcmp(scenario, "compute") ? misuse(scenario) : compute();
    }
}
