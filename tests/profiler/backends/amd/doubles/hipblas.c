/* The one call of rocBLAS, reached through hipBLAS, that the ROCm provider makes for a MatMul. */
#include "double.h"

int rocblas_gemm_ex(void) {
    double_launch("Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_ISA942", 90000);
    return 0;
}
