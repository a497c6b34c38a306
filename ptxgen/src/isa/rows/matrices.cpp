// Rows for the tensor cores' dense instructions.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

constexpr Effect kMeets = Effect::WarpCollective;
constexpr int kA = OperandRule::kMatrixA;
constexpr int kB = OperandRule::kMatrixB;
constexpr int kC = OperandRule::kMatrixC;
constexpr int kD = OperandRule::kMatrixD;

Rules product() { return {out(B32, kD), in(B32, kA), in(B32, kB), in(B32, kC)}; }

void moves(Row row) {
  constexpr std::string_view kTiles = ".sync .aligned .m8n8 .x1|.x2|.x4 .trans? $shared? .b16";
  row(Op::Ldmatrix, kTiles, {out(B32, kPerModifier), address(Purpose::Source)}, since(65, 75),
      kMeets | Effect::ReadsMemory);
  row(Op::Stmatrix, kTiles, {address(Purpose::Destination), in(B32, kPerModifier)}, since(78, 90),
      kMeets | Effect::WritesMemory);
  row(Op::Movmatrix, ".sync .aligned .m8n8 .trans .b16", {out(B32), in(B32)}, since(78, 75),
      kMeets);
}

void mma(Row row) {
  const auto form = [&](std::string_view shapes, std::string_view formats, Needs needs) {
    row(Op::Mma,
        std::string(".sync .aligned ").append(shapes).append(" .row .col ").append(formats),
        product(), needs, kMeets);
  };
  for (const std::string_view formats : {".f32 .f16 .f16 .f32", ".f16 .f16 .f16 .f16"})
    form(".m16n8k8|.m16n8k16@70/80", formats, since(65, 75));
  form(".m16n8k8|.m16n8k16", ".f32 .bf16 .bf16 .f32", {});
  form(".m16n8k4|.m16n8k8", ".f32 .tf32 .tf32 .f32", {});
  form(".m16n8k32|.m16n8k16@87/0", ".f32 $fp8 $fp8 .f32", since(84, 89));
  form(".m16n8k32|.m16n8k16", ".f16 $fp8 $fp8 .f16", since(87, 89));
  form(".m8n8k4|.m16n8k4@78/90|.m16n8k8@78/90|.m16n8k16@78/90", ".f64 .f64 .f64 .f64 $round?",
       since(70, 80));
  form(".m8n8k16|.m16n8k16@70/80|.m16n8k32@70/80", ".satfinite? .s32 .u8|.s8 .u8|.s8 .s32",
       since(65, 75));
  form(".m8n8k32|.m16n8k32@70/80|.m16n8k64@70/80", ".satfinite? .s32 .u4|.s4 .u4|.s4 .s32",
       since(65, 75));
  form(".m8n8k128|.m16n8k128@70/80|.m16n8k256@70/80", ".s32 .b1 .b1 .s32 .xor|.and@71/80 .popc",
       since(70, 75));
  for (const std::string_view formats : {".f32 .f16 .f16 .f16|.f32", ".f16 .f16 .f16 .f16"}) {
    row(Op::Mma, std::string(".sync .aligned .m8n8k4 $layout $layout ").append(formats), product(),
        since(64, 70), kMeets);
  }
}

/// sm_120's, of fp8, fp6 and fp4.
void narrow_mma(Row row) {
  constexpr Needs kSm120 = since(87, 120, Limit::Sm120Family);
  const auto form = [&](std::string_view rest, const Rules& operands, Needs needs) {
    row(Op::Mma, std::string(".sync .aligned .row .col ").append(rest), operands, needs, kMeets);
  };
  for (const std::string sums : {".f16", ".f32"}) {
    const auto with_factors = [&](std::string_view factors) {
      return (".m16n8k32 .kind::f8f6f4 " + sums).append(factors).append(sums);
    };
    form(with_factors(" $fp8 $fp8 "), product(),
         since(sums == ".f16" ? 87 : 86, 100, Limit::Specific));
    form(with_factors(" .e2m1|.e2m3|.e3m2 $narrow "), product(), kSm120);
    form(with_factors(" $fp8 .e2m1|.e2m3|.e3m2 "), product(), kSm120);
  }
  // Each operand's scales come with the byte, and the thread of four, that holds them.
  const OperandRule scales = in_register(in(B32));
  const Rules scaled = product() + scales + in(U16, 2) + scales + in(U16, 2);
  for (const std::string_view rest :
       {".m16n8k32 .kind::mxf8f6f4 .block_scale .scale_vec::1X? .f32 $narrow $narrow .f32 .ue8m0",
        ".m16n8k64 .kind::mxf4 .block_scale .scale_vec::2X? .f32 .e2m1 .e2m1 .f32 .ue8m0",
        ".m16n8k64 .kind::mxf4nvf4 .block_scale .scale_vec::2X .f32 .e2m1 .e2m1 .f32 .ue8m0",
        ".m16n8k64 .kind::mxf4nvf4 .block_scale .scale_vec::4X .f32 .e2m1 .e2m1 .f32 .ue4m3"})
    form(rest, scaled, kSm120);
}

/// The shapes and formats that go together in wmma.
struct Family {
  std::string_view shapes;
  std::string_view factors;
  std::string_view sums;
  std::string_view product;  ///< the end of wmma.mma
  Needs needs;
  bool is_sub_byte = false;  ///< A is stored by rows, and B by columns
};

constexpr std::string_view kDeep16 = ".m16n16k16|.m8n32k16|.m32n8k16";

constexpr Family kFamilies[] = {
    {kDeep16, ".f16", ".f16|.f32", ".f16|.f32 .f16|.f32", since(60, 70)},
    {kDeep16, ".s8", ".s32", ".s32 .s8 .s8 .s32 .satfinite?", since(63, 72)},
    {kDeep16, ".u8", "", ".s32 .u8 .u8 .s32 .satfinite?", since(63, 72)},
    {kDeep16, ".bf16", "", ".f32 .bf16 .bf16 .f32", since(70, 80)},
    {".m16n16k8", ".tf32", ".f32", ".f32 .tf32 .tf32 .f32", since(70, 80)},
    {".m8n8k4", ".f64", ".f64", "$round? .f64 .f64 .f64 .f64", since(70, 80)},
    {".m8n8k32", ".s4", ".s32", ".s32 .s4 .s4 .s32 .satfinite?", since(63, 75), true},
    {".m8n8k32", ".u4", "", ".s32 .u4 .u4 .s32 .satfinite?", since(63, 75), true},
    {".m8n8k128", ".b1", ".s32", ".xor|.and@71/80 .popc .s32 .b1 .b1 .s32", since(63, 75), true},
};

void wmma(Row row) {
  const OperandRule stride = optional(in(U32, Purpose::Stride));
  for (const Family& family : kFamilies) {
    const auto form = [&](Op op, std::string_view layouts, std::string_view formats,
                          const Rules& operands, Effect effects) {
      std::string modifiers = ".sync .aligned@63/0? ";
      modifiers.append(layouts).append(" ").append(family.shapes);
      modifiers.append(op == Op::WmmaMma ? " " : " .global|$shared? ").append(formats);
      row(op, modifiers, operands, family.needs, kMeets | effects);
    };
    const auto load = [&](Op op, std::string_view layout, std::string_view formats, int matrix) {
      form(op, layout, formats, {out(B32, matrix), address(Purpose::Source), stride},
           Effect::ReadsMemory);
    };
    load(Op::WmmaLoadA, family.is_sub_byte ? ".row" : "$layout", family.factors, kA);
    load(Op::WmmaLoadB, family.is_sub_byte ? ".col" : "$layout", family.factors, kB);
    form(Op::WmmaMma, family.is_sub_byte ? ".row .col" : "$layout $layout", family.product,
         product(), Effect::None);
    if (family.sums.empty()) continue;  // an earlier family has them
    load(Op::WmmaLoadC, "$layout", family.sums, kC);
    form(Op::WmmaStore, "$layout", family.sums,
         {address(Purpose::Destination), in(B32, kD), stride}, Effect::WritesMemory);
  }
}

void wgmma(Row row) {
  constexpr Needs kHopper = since(80, 90, Limit::Hopper);
  const OperandRule scale = literal({-1, 1, 2});
  const OperandRule transpose = literal({0, 1, 1});
  for (const bool a_in_registers : {false, true}) {
    const auto form = [&](std::string_view modifiers, const Rules& operands) {
      row(Op::Wgmma, std::string(".sync .aligned ").append(modifiers), operands, kHopper,
          kMeets | Effect::ReadsMemory | Effect::Asynchronous);
    };
    const Rules plain = {{Role::InOut, B32, kD},
                         a_in_registers ? in(B32, kA) : in(U64),
                         in(U64),
                         in(Pred, Purpose::Other, {0, 1, 1})};
    const Rules scaled = plain + scale + scale;
    const Rules transposed = a_in_registers ? scaled + transpose : scaled + transpose + transpose;
    form("$m64k16 .f16|.f32 .f16 .f16", transposed);
    form("$m64k16 .f32 .bf16 .bf16", transposed);
    form("$m64k8 .f32 .tf32 .tf32", scaled);
    form("$m64k32 .f16|.f32 $fp8 $fp8", scaled);
    form("$m64k32 .satfinite? .s32 .s8 .s8|.u8@84/0", plain);
    form("$m64k32 .satfinite? .s32 .u8 .u8|.s8@84/0", plain);
    form("$m64k256 .s32 .b1 .b1 .and .popc", plain);
  }
  row(Op::WgmmaFence, ".sync .aligned", {}, kHopper, kMeets | Effect::OrdersMemory);
  row(Op::WgmmaCommit, ".sync .aligned", {}, kHopper, kMeets | Effect::Asynchronous);
  row(Op::WgmmaWait, ".sync .aligned", {literal(kNotNegative)}, kHopper,
      kMeets | Effect::OrdersMemory);
}

}  // namespace

void add_matrices(Row row) {
  moves(row);
  mma(row);
  narrow_mma(row);
  wmma(row);
  wgmma(row);
}

}  // namespace ptxgen::isa::rows
