//! Routines on vectors.

use crate::arguments::routines;
use anywarp_blas::Reduction::*;

routines! {
    search(Largest): (n x incx result) {
        S cublasIsamax_v2 cublasIsamax_v2_64, D cublasIdamax_v2 cublasIdamax_v2_64,
        C cublasIcamax_v2 cublasIcamax_v2_64, Z cublasIzamax_v2 cublasIzamax_v2_64,
    }
    search(Largest): (n x xtype incx result) { S cublasIamaxEx cublasIamaxEx_64 }
    search(Smallest): (n x incx result) {
        S cublasIsamin_v2 cublasIsamin_v2_64, D cublasIdamin_v2 cublasIdamin_v2_64,
        C cublasIcamin_v2 cublasIcamin_v2_64, Z cublasIzamin_v2 cublasIzamin_v2_64,
    }
    search(Smallest): (n x xtype incx result) { S cublasIaminEx cublasIaminEx_64 }
    measure(SumOfSizes): (n x incx result) {
        S cublasSasum_v2 cublasSasum_v2_64, D cublasDasum_v2 cublasDasum_v2_64,
        CS cublasScasum_v2 cublasScasum_v2_64, ZD cublasDzasum_v2 cublasDzasum_v2_64,
    }
    measure(SumOfSizes): (n x xtype incx result type1 compute) { S cublasAsumEx cublasAsumEx_64 }
    measure(Norm): (n x incx result) {
        S cublasSnrm2_v2 cublasSnrm2_v2_64, D cublasDnrm2_v2 cublasDnrm2_v2_64,
        CS cublasScnrm2_v2 cublasScnrm2_v2_64, ZD cublasDznrm2_v2 cublasDznrm2_v2_64,
    }
    measure(Norm): (n x xtype incx result type1 compute) { S cublasNrm2Ex cublasNrm2Ex_64 }
    dot(false): (n x incx y incy result) {
        S cublasSdot_v2 cublasSdot_v2_64, D cublasDdot_v2 cublasDdot_v2_64,
        C cublasCdotu_v2 cublasCdotu_v2_64, Z cublasZdotu_v2 cublasZdotu_v2_64,
    }
    dot(false): (n x xtype incx y ytype incy result type1 compute) { S cublasDotEx cublasDotEx_64 }
    dot(true): (n x incx y incy result) {
        C cublasCdotc_v2 cublasCdotc_v2_64, Z cublasZdotc_v2 cublasZdotc_v2_64,
    }
    dot(true): (n x xtype incx y ytype incy result type1 compute) { S cublasDotcEx cublasDotcEx_64 }

    axpy(): (n alpha x incx y incy) {
        S cublasSaxpy_v2 cublasSaxpy_v2_64, D cublasDaxpy_v2 cublasDaxpy_v2_64,
        C cublasCaxpy_v2 cublasCaxpy_v2_64, Z cublasZaxpy_v2 cublasZaxpy_v2_64,
    }
    axpy(): (n alpha type1 x xtype incx y ytype incy compute) { S cublasAxpyEx cublasAxpyEx_64 }
    copy(): (n x incx y incy) {
        S cublasScopy_v2 cublasScopy_v2_64, D cublasDcopy_v2 cublasDcopy_v2_64,
        C cublasCcopy_v2 cublasCcopy_v2_64, Z cublasZcopy_v2 cublasZcopy_v2_64,
    }
    copy(): (n x xtype incx y ytype incy) { S cublasCopyEx cublasCopyEx_64 }
    scal(): (n alpha x incx) {
        S cublasSscal_v2 cublasSscal_v2_64, D cublasDscal_v2 cublasDscal_v2_64,
        C cublasCscal_v2 cublasCscal_v2_64, Z cublasZscal_v2 cublasZscal_v2_64,
        CS cublasCsscal_v2 cublasCsscal_v2_64, ZD cublasZdscal_v2 cublasZdscal_v2_64,
    }
    scal(): (n alpha type1 x xtype incx compute) { S cublasScalEx cublasScalEx_64 }
    swap(): (n x incx y incy) {
        S cublasSswap_v2 cublasSswap_v2_64, D cublasDswap_v2 cublasDswap_v2_64,
        C cublasCswap_v2 cublasCswap_v2_64, Z cublasZswap_v2 cublasZswap_v2_64,
    }
    swap(): (n x xtype incx y ytype incy) { S cublasSwapEx cublasSwapEx_64 }

    rot(): (n x incx y incy first second) {
        S cublasSrot_v2 cublasSrot_v2_64, D cublasDrot_v2 cublasDrot_v2_64,
        C cublasCrot_v2 cublasCrot_v2_64, Z cublasZrot_v2 cublasZrot_v2_64,
        CS cublasCsrot_v2 cublasCsrot_v2_64, ZD cublasZdrot_v2 cublasZdrot_v2_64,
    }
    rot(): (n x xtype incx y ytype incy first second type1 compute) { S cublasRotEx cublasRotEx_64 }
    rotg(): (first second third fourth) {
        S cublasSrotg_v2, D cublasDrotg_v2, C cublasCrotg_v2, Z cublasZrotg_v2,
    }
    rotg(): (first second type1 third fourth type3 compute) { S cublasRotgEx }
    rotm(): (n x incx y incy first) {
        S cublasSrotm_v2 cublasSrotm_v2_64, D cublasDrotm_v2 cublasDrotm_v2_64,
    }
    rotm(): (n x xtype incx y ytype incy first type1 compute) { S cublasRotmEx cublasRotmEx_64 }
    rotmg(): (first second third fourth fifth) {
        S cublasSrotmg_v2, D cublasDrotmg_v2,
    }
    rotmg(): (first type1 second type2 third type3 fourth type4 fifth type5 compute) {
        S cublasRotmgEx,
    }
}
