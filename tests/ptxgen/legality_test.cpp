#include "isa/legality.hpp"

#include <fmt/format.h>

#include "isa/table.hpp"
#include "testing/catch.hpp"
#include "testing/samples.hpp"
#include "text/parser.hpp"

namespace ptxgen::test {
namespace {

using Kind = isa::Fault::Kind;
using enum isa::Fault::Kind;

ir::Module module_of(std::string_view body, std::string_view header = "8.7 .target sm_90a",
                     std::string_view items = "") {
  return text::parse(fmt::format(R"(.version {} .address_size 64
{}
.entry e(.param .u64 data) {{ .reg .b32 r<9>; .reg .b64 d<9>; .reg .f32 f; .reg .pred p; .shared .b32 s[4];
{}
}})",
                                 header, items, body),
                     "");
}

void check_one_fault(const ir::Module& module, Kind kind, const std::string& words) {
  const std::vector<isa::Fault> faults = isa::find_faults(module);
  CAPTURE(words);
  REQUIRE(faults.size() == 1);
  CHECK(faults[0].kind == kind);
  CHECK_THAT(fmt::format("{}; {}", faults[0].message, faults[0].suggestion), Says(words));
  CHECK(faults[0].origin.line > 0);
}

TEST_CASE("a faulty instruction is named, with the reason and a remedy", "[legality]") {
  const auto [body, kind, words] = GENERATE(table<std::string, Kind, std::string>({
      {"add.u32 r0, d0, 1;", InvalidOperand, "operand 2 must be .u32, not .b64"},
      {"add.f32 f, f, 1;", InvalidOperand, "not an integer constant"},
      {"add.u32 r0, r1;", InvalidOperand, "takes 3 operands, not 2"},
      {"add.u32 _, r1, r2;", InvalidOperand, "operand 1 must be a register"},
      {"ld.global.v4.u32 {r0, r1}, [d0];", InvalidOperand, "operand 1 must be 4 elements"},
      {"ld.global.v2.u32 {r0, d1}, [d0];", InvalidOperand, "registers of one size"},
      {"ld.global.u32 r0, d0;", InvalidOperand, "operand 2 must be an address"},
      {"ld.global.u32 r0, [s];", InvalidOperand, "'s' is .shared, not .global"},
      {"ld.global.u32 r0, [r1];", InvalidOperand, "has 64 bits"},
      {"st.param.u64 [data], d0;", InvalidOperand, "its own parameter"},
      {"mov.u64 d0, %tid.x;", InvalidOperand, "%tid is .u32"},
      {"bar.sync 16;", InvalidOperand, "from 0 to 15"},
      {"setmaxnreg.inc.sync.aligned.u32 100;", InvalidOperand, "a multiple of 8 from 24 to 256"},
      {"mbarrier.arrive.shared::cluster.b64 d0, [r0];", InvalidOperand, "must be '_'"},
      {"mul.u32 r0, r1, r2;", InvalidInstruction, "add .lo, .hi or .wide"},
      {"add.ftz.u32 r0, r1, r2;", InvalidInstruction, "remove .ftz"},
      {"and.u32 r0, r1, r2;", InvalidInstruction, "replace .u32 with .pred, .b16, .b32 or .b64"},
      {"ld.gloabl.u32 r0, [d0];", InvalidInstruction, "did you mean 'ld.global.u32'?"},
      {"shlf.sync.up.b32 r0, r1, 1, 0, -1;", InvalidInstruction, "'shfl.sync.up.b32'"},
      {"cp.async.comit_group;", InvalidInstruction, "'cp.async.commit_group'"},
      {"wgmma.sync.aligned;", InvalidInstruction, "there is no instruction"},
      {"shfl.up.b32 r0, r1, 1, 0;", Unavailable, "needs .sync"},
      {"tcgen05.fence::before_thread_sync;", Unavailable, "needs .target sm_100"},
      {"max.f32 f, f, f, f;", Unavailable, "needs .target sm_100"},
      {"frobnicate.u32 r0;", Unknown, "not in the instruction table"},
      {"add.u32 r0, s, 1;", InvalidOperand, "operand 2 must be a register or a constant"},
      {"add.u32 r0, r1.b0, 1;", InvalidOperand, "operand 2 cannot have a selector"},
      {"vadd.u32.u32.u32 r0, r1.h2, r2;", InvalidOperand,
       "one of .b0 to .b3, .h0 and .h1, not .h2"},
      {"vmad.u32.u32.u32 r0, -r1, r2, -r3;", InvalidOperand, "cannot both be negated"},
      {"add.f32 f, f+4, f;", Unknown, "with a computed operand"},
      {"rcp.rn.ftz.f64 d0, d1;", Unknown, "not in the instruction table"},
  }));
  check_one_fault(module_of(body), kind, words);
}

TEST_CASE("an instruction is held against the version and the target", "[legality]") {
  const auto [body, lacking, words,
              having] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"cp.async.wait_all;", "7.0 .target sm_75", "needs .target sm_80", "7.0 .target sm_80"},
      {"cp.async.ca.shared.global [r0], [d0], 4, p;", "7.4 .target sm_80", "needs .version 7.5",
       "7.5 .target sm_80"},
      {"wgmma.fence.sync.aligned;", "8.7 .target sm_100a", "needs .target sm_90a",
       "8.0 .target sm_90a"},
      {"setmaxnreg.dec.sync.aligned.u32 40;", "8.0 .target sm_90", "sm_90a", "8.7 .target sm_120a"},
      {"vote.any.pred p, p;", "6.4 .target sm_70", "needs .sync", "6.4 .target sm_60"},
      {"mad.f32 f, f, f, f;", "3.2 .target sm_30", "rounding", "3.1 .target sm_30"},
      {"atom.add.f64 d0, [d1], d2;", "5.0 .target sm_53", "needs .target sm_60",
       "5.0 .target sm_60"},
      {"mov.u32 r0, %cluster_ctarank;", "7.8 .target sm_89", "needs .target sm_90",
       "7.8 .target sm_90"},
      {"", "7.0 .target sm_90", "sm_90 needs .version 7.8", "7.8 .target sm_90"},
  }));
  check_one_fault(module_of(body, lacking), Unavailable, words);
  CHECK(isa::find_faults(module_of(body, having)).empty());
}

TEST_CASE("a version newer than the table's may have what the table lacks", "[legality]") {
  check_one_fault(module_of("ld.volatile.local.u32 r0, [d0];", "9.1 .target sm_130"), Unknown,
                  "not checked");
}

TEST_CASE("what ptxas tolerates is no fault", "[legality]") {
  const std::string body =
      GENERATE(as<std::string>(), "mov.b64 d0, {%tid.x, r0};", "@%is_explicit_cluster ret;",
               "st.global.v2.f32 [d0], {r0, 0};");
  CAPTURE(body);
  CHECK(isa::find_faults(module_of(body)).empty());
}

TEST_CASE("declarations are checked, and calls against them", "[legality]") {
  const auto [items, body, words] = GENERATE(table<std::string, std::string, std::string>({
      {".global .u32 g; .global .u32 g;", "", "already defined"},
      {".global .u32 g[];", "", "needs a size"},
      {".shared .u32 g = 1;", "", "no initial value"},
      {".global .f32 g = 1;", "", "does not suit .f32"},
      {".const .b8 g[65537];", "", "limit is 65536"},
      {"", ".reg .bf16 x;", "declare it .b16"},
      {".entry g() .maxntid 32 .reqntid 32 {}", "", "cannot go with"},
      {".entry g() .reqnitd 32 {}", "", "no directive .reqnitd"},
      {".entry g(.param .b8 x[32765]) {}", "", "limit is 32764"},
      {".func g(.param .u32 x); .func g(.param .u64 x) {}", "", "differs from its definition"},
      {".func g(.param .u32 x) {}", "call g;", "has 1 argument, and the call has 0"},
      {".func g(.param .u32 x) {}", "call g, (d0);", "argument 1 of 'g' must be .u32"},
      {"", "t: .callprototype (.param .b64 _) _; call (r0), d0, t;",
       "result 1 of 't' must be .b64"},
  }));
  check_one_fault(module_of(body, "8.7 .target sm_90a", items), InvalidDeclaration, words);
}

TEST_CASE("static shared memory counts callees, against the target's limit", "[legality]") {
  const auto callee = [](int bytes) {
    return fmt::format(".func g() {{ .shared .b8 big[{}]; }}", bytes);
  };
  CHECK(isa::find_faults(module_of("call g;", "8.0 .target sm_90", callee(49136))).empty());
  check_one_fault(module_of("call g;", "8.0 .target sm_90", callee(49137)), SharedLimit,
                  "49153 bytes");
  CHECK(isa::find_faults(module_of("", "8.0 .target sm_90", callee(49137))).empty());
  CHECK(isa::find_faults(module_of("call g;", "8.0 .target sm_90a", callee(49137))).empty());
}

TEST_CASE("a sample of each row parses to a row of the same effects, without faults",
          "[legality]") {
  for (const isa::Form& form : isa::all_forms()) {
    for (const isa::Modifiers& modifiers : some_modifiers(form, 2)) {
      const std::optional<Sample> sample = sample_of(form, modifiers);
      if (!sample) continue;
      const ir::Module module = text::parse(module_around(sample->text, {9, 0}, 90), "");
      const auto& function = std::get<ir::Function>(module.items[0]);
      const ir::Instruction& instruction = function.instructions()[0];
      CAPTURE(sample->text);
      REQUIRE(instruction.form != nullptr);
      CHECK(instruction.form->effects == form.effects);
      CHECK(isa::find_operand_fault(instruction, function) == std::nullopt);
    }
  }
}

TEST_CASE("the table says what each operand is for, and where an address is", "[legality]") {
  const ir::Module module = module_of(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [r0], [d0, {r1, r2}], [r3], d1;"
      "cp.async.cg.shared.global [r0], [d0], 16, r1; cp.async.cg.shared.global [r0], [d0], 16, p;"
      "wgmma.mma_async.sync.aligned.m64n8k32.f16.e4m3.e5m2 {r0, r1}, d0, d1, p, 1, -1;");
  const auto all = std::get<ir::Function>(module.items[0]).instructions();
  using isa::Purpose;
  CHECK(all[0].get().modifiers.rank() == 2);
  CHECK(isa::find_operand(all[0], Purpose::CachePolicy) == 3);
  CHECK(isa::operand_space(all[0], 1) == Space::Generic);
  CHECK(isa::is_cluster_address(all[0], 2));
  CHECK(isa::find_operand(all[1], Purpose::SourceSize) == 3);
  CHECK(isa::find_operand(all[2], Purpose::IgnoreSource) == 3);

  const ir::Instruction& product = all[3];
  CHECK(product.modifiers.shape().k == 32);
  CHECK(isa::matrix_formats(product.op(), product.modifiers).b == isa::Mod::E5m2);
  CHECK((product.form->operands[0].is_read() && product.form->operands[0].is_written()));
}

}  // namespace
}  // namespace ptxgen::test
