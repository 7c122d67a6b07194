//! Runs a job on the reference interpreter.

use crate::job::{Buffer, Failure, FailureKind, Job, Launch, Outcome, Step, StepResult};
use anyhow::Result;
use anywarp_augment::BUILT_IN;
use anywarp_interpreter::{self as interpreter, Fault, Interpreter};
use anywarp_ptx::Module;

const STEP_LIMIT: u64 = 200_000_000;

pub fn run(job: &Job) -> Result<Outcome> {
    let module = Module::parse_with(vec![job.ptx.clone()], BUILT_IN)?;
    let mut interpreter = Interpreter::new(&module);
    let allocate = |buffer: &Buffer| match buffer {
        Buffer::Filled(contents) => interpreter.allocate(contents.clone()),
        Buffer::Scratch(size) => interpreter.allocate(vec![0; *size]),
    };
    let addresses: Vec<u64> = job.buffers.iter().map(allocate).collect();
    let perform = |step: &Step| match step {
        Step::Launch(request) => launch(&mut interpreter, &module, request, &addresses),
        Step::Read(index) => {
            let contents = interpreter.memory(addresses[*index], job.buffers[*index].size());
            Ok(contents.expect("the buffer was allocated").to_vec())
        }
    };
    let results = job.steps.iter().map(perform).collect();
    let printed = String::from_utf8_lossy(interpreter.printed()).into_owned();
    Ok(Outcome { results, printed, log: String::new() })
}

fn launch(
    interpreter: &mut Interpreter,
    module: &Module,
    request: &Launch,
    addresses: &[u64],
) -> StepResult {
    let kernel = module.kernel(&request.kernel).map_err(Failure::other)?;
    let (layout, arguments) = (&kernel.program.params, request.argument_bytes(addresses));
    if !layout.iter().map(|param| param.size as usize).eq(arguments.iter().map(Vec::len)) {
        return Err(Failure::other(format!("{}: the arguments do not fit", request.kernel)));
    }
    let mut params = Vec::new();
    for (param, bytes) in layout.iter().zip(arguments) {
        params.resize(param.offset as usize, 0);
        params.extend(bytes);
    }
    let &Launch { grid, block, dynamic_shared_bytes, .. } = request;
    let launch =
        interpreter::Launch { grid, block, dynamic_shared_bytes, params, step_limit: STEP_LIMIT };
    interpreter.launch(&kernel, &launch).map(|()| Vec::new()).map_err(|error| {
        let kind = match error.fault {
            Fault::Trap => FailureKind::Trap,
            Fault::Assert { .. } => FailureKind::Assert,
            Fault::InvalidLaunch(_) => FailureKind::Launch,
            _ => FailureKind::Other,
        };
        Failure { kind, message: error.to_string() }
    })
}
