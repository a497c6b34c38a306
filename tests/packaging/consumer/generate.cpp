#include <cstdio>
#include <ptxgen/kernels/gemm.hpp>
using namespace ptxgen;

int main() { std::fputs(kernels::gemm({.type = Type::F32}, Target{80}).ptx().c_str(), stdout); }
