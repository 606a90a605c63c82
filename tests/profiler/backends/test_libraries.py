import pytest

from onnxtop.profiler.backends.kernel_names import library_of
from onnxtop.profiler.backends.registry import backend_of

NAMES = {
    "MLIR": ["mlir_convolution_broadcast_add_relu", "mlir_dot_add_kernel"],
    "MIGraphX": ["add_layernorm_mul_add_kernel", "void migraphx::version_2::gpu::device::fill()"],
    "rocBLAS": [
        "Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_ISA942",
        "Cijk_Alik_Bljk_HHS_BH_MT128x128x32_MI32x32x8x1_SE_1LDSB1",
        "void rocblas_gemvt_kernel<false, 256, float>(int, int)",
    ],
    "hipBLASLt": [
        "Cijk_Alik_Bljk_HHS_BH_UserArgs_MT256x224x64_MI16x16x1",
        "Custom_Cijk_Alik_Bljk_BBS_BH_Bias_AS_SAV_UserArgs_MT256x256x64_MI16x16x1_SN_K1",
    ],
    "MIOpen": [
        "miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1",
        "igemm_fwd_gtcx3_nhwc_fp16_bx0_ex1_bt128x128x32",
        "MIOpenBatchNormFwdInferSpatialEst",
    ],
    "Composable Kernel": ["void ck::kernel_gemm_xdl_cshuffle_v1<ck::GridwiseGemm>(int)"],
    "ONNX Runtime": [
        "void onnxruntime::rocm::_UnaryElementWise<float, float>(float const*, float*)",
        "void onnxruntime::contrib::cuda::Attention<cutlass::half_t>(cublasHandle_t)",
    ],
    "cuDNN": [
        "sm90_xmma_fprop_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc_execute_kernel__5x_cudnn",
        "void cutlass__5x_cudnn::Kernel<cutlass_tensorop_s1688fprop_optimized_tf32>(Params)",
    ],
    "cuBLAS": [
        "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_execute_kernel__5x_cublas",
        "ampere_sgemm_128x64_nn",
        "nvjet_hsh_128x256_64x4_2x1_v_bz_coopA_NNN",
    ],
    "CUTLASS": ["void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_16x6_nn>(Params)"],
    None: [
        "Cijk_S_PostGSU",  # both GEMM libraries have it
        "fmha_v2_fp16_128_64_sm80_kernel",
        "void my::custom_kernel(float*)",
        "copy host to device",
        "unnamed kernel",
        "",
    ],
}


NVIDIAS = ("cuDNN", "cuBLAS", "CUTLASS")
SHARED = ("ONNX Runtime", None)


@pytest.mark.parametrize(
    ("vendor", "library"),
    [
        *(("amd", library) for library in NAMES if library not in NVIDIAS),
        *(("nvidia", library) for library in (*NVIDIAS, *SHARED)),
    ],
)
def test_library_of(vendor, library):
    found = [library_of(name, backend_of(vendor)) for name in NAMES[library]]
    assert found == [library] * len(NAMES[library])


def test_a_kernel_is_never_given_to_another_vendors_library():
    assert library_of("add_relu_kernel", backend_of("nvidia")) is None
