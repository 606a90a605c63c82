import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.backends.kernel_names import demangle, symbol_of
from onnxtop.profiler.backends.registry import backend_of

NVIDIA = backend_of("nvidia")


@pytest.mark.parametrize(
    ("name", "readable"),
    [
        ("_ZN2ns3addIfEEvPT_i", "void ns::add<float>(float*, int)"),
        ("_ZN2ns3addIfEEvPT_i.kd", "void ns::add<float>(float*, int)"),
        ("mlir_convolution_add", "mlir_convolution_add"),
        ("_Znonsense", "_Znonsense"),
    ],
)
def test_demangle(name, readable):
    assert demangle(name) == readable


def test_half_types_do_not_leave_a_name_mangled():
    assert {symbol_of(demangle(name), NVIDIA) for name in ("_Z4reluPDF16_", "_Z4reluPDF16b")} == {
        "relu"
    }


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("void a::b::Add<float, a::Op<int>, (bool)1>(float const*, int)", "Add"),
        ("std::enable_if<true, void>::type (anonymous namespace)::scan<4>(int)", "scan"),
        (
            "void cutlass::Kernel2<cutlass_80_gemm_nn>(cutlass_80_gemm_nn::Params)",
            "cutlass_80_gemm_nn",
        ),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int>(int)", "gemvx::kernel"),
        ("void run<Kernel<int>>(int)", "run"),
        ("copy host to device", "copy host to device"),
    ],
)
def test_symbol_of(name, symbol):
    assert symbol_of(name, NVIDIA) == symbol


@given(st.text("ab:<>() _Z", min_size=1))
def test_every_name_has_a_symbol(name):
    assert symbol_of(demangle(name), NVIDIA)
