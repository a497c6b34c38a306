#include <locale>
#include <ptxgen/dsl.hpp>
#include <tuple>

#include "ir/ir.hpp"
#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

const std::string kHeader = ".version 8.0\n.target sm_90\n.address_size 64\n";

const std::string kEverything = "// A header.\n" + kHeader + R"(
.file 1 "a \"quoted\" name.cu"
.const .align 8 .u32 table[3][2] = {{1, 2}, {3}, {0x10, 010}};
.global .attribute(.managed) .align 4 .f32 scale = -1.5, other;
.global .u64 pointers[] = {table, generic(scale)+4};
.extern .shared .align 16 .b8 pool[];
.func (.reg .u32 result) twice(.reg .u32 x);
.visible .entry first(.param .u64 .ptr .global .align 4 data, .param .align 8 .b8 blob[12], .param .f32 k)
.maxntid 64, 2 .minnctapersm 2
{
  .reg .b32 %r<4>, odd;
  .reg .pred %p, %q;
  .shared .v2 .f32 pair;
  .loc 1 7 3
  // A comment of its own.
  mov.u32 %r0, %tid.y; /* a block
  comment */ mov.u32 %r1, pool+16;
  setp.lt.and.s32 %p|%q, %r0, -0b101, !%q;
again:
  @!%p bra done;
  { .reg .b32 %r1; again: mov.b32 %r1, 0f3F800000; bra again; }
  { .reg .b32 %r<2>; mov.b32 %r1, WARP_SZ; bra again; }
  ld.shared.v2.b32 {%r2, _}, [%r1+-8];
  tcgen05.made.up::entirely [%r1, {%r2, %r3}], (%r0), %envreg3;
done:
  .pragma "nounroll";
  ret;
}
.func (.reg .u32 result) twice(.reg .u32 x) { add.u32 result, x, x; ret; }
.func .attribute(.unified(0xAB, 0xCD)) everywhere() { ret; }
.section .debug_str { .b8 1, 2 // two bytes
}
)";

std::vector<ir::Instruction> instructions_of(const Module& module, std::size_t item) {
  const auto all = std::get<ir::Function>(module.ir().items.at(item)).instructions();
  return {all.begin(), all.end()};
}

Kernel small_kernel() {
  Builder k("small", Target{80}, {32});
  store(k.buffer<f32>("out") + 1234567, constant<f32>(1234.5F));
  return k.finish(Dim3{});
}

TEST_CASE("a printed module parses to the same module and prints the same again", "[text]") {
  const Module module = GENERATE(Module::parse(kEverything), small_kernel().module());
  const Module again = Module::parse(module.print());
  CHECK(again == module);
  CHECK(again.print() == module.print());
}

TEST_CASE("modules that differ in one operand or modifier are not equal", "[text]") {
  const auto edit = GENERATE(std::pair("-0b101", "-4"), std::pair("setp.lt", "setp.le"),
                             std::pair("@!%p", "@%p"), std::pair("{3}", "{4}"));
  std::string text = kEverything;
  text.replace(text.find(edit.first), std::string_view(edit.first).size(), edit.second);
  CHECK_FALSE(Module::parse(text) == Module::parse(kEverything));
}

TEST_CASE("an entry describes its parameters and limits", "[text]") {
  const Module module = Module::parse(kEverything);
  const Entry& entry = module.entry();
  CHECK(entry.name == "first");
  REQUIRE(entry.parameters.size() == 3);
  CHECK(entry.parameters[1].is_array);
  CHECK(entry.parameters[1].offset == 8);
  CHECK(entry.parameters[2].offset == 20);
  CHECK(entry.max_threads == 128);
  CHECK(entry.static_shared_bytes == 8);
  CHECK_FAILS(ArgumentError, "no entry 'second'; it has first", module.entry("second"));
}

TEST_CASE("initialisers are flattened as ptxas flattens them", "[text]") {
  const Module module = Module::parse(kEverything);
  std::vector<u64> values;
  for (const ir::Atom& atom : std::get<ir::Variable>(module.ir().items[1]).initializer)
    values.push_back(atom.value);
  CHECK(values == std::vector<u64>{1, 2, 3, 16, 8});
  CHECK(std::get<ir::Variable>(module.ir().items[4]).count == 2);
}

TEST_CASE("names in braces hide those outside", "[text]") {
  const std::vector<ir::Instruction> all = instructions_of(Module::parse(kEverything), 7);
  const auto first_atom = [&](std::size_t i) { return all.at(i).operands[0].atom; };
  CHECK(first_atom(4) != first_atom(1));
  CHECK(first_atom(6) != first_atom(1));
  CHECK(first_atom(6) != first_atom(4));
  CHECK(first_atom(5).index == 1);  // the inner label
  CHECK(first_atom(7).index == 0);
}

TEST_CASE("an instruction that the table lacks is kept, opaque", "[text]") {
  const ir::Instruction unknown = instructions_of(Module::parse(kEverything), 7).at(9);
  CHECK(unknown.form == nullptr);
  CHECK(unknown.mnemonic() == "tcgen05.made.up::entirely");
  CHECK(unknown.operands.size() == 3);
}

TEST_CASE("line ends, a byte-order mark and a final NUL change nothing", "[text]") {
  const std::string line_end = GENERATE(as<std::string>(), "\r\n", "\r");
  std::string text = "\xEF\xBB\xBF";
  for (const char c : kEverything) text += c == '\n' ? line_end : std::string(1, c);
  CHECK(Module::parse(text + '\0') == Module::parse(kEverything));
}

TEST_CASE("a mistake is reported at its line and column", "[text]") {
  const auto [body, column, words] = GENERATE(table<std::string, int, std::string>({
      {"add.u32 %r0, %r0, 1 ret;", 21, "expected ';', found 'ret'"},
      {"add.u32 %r0, %r2, 1;", 14, "'%r2' is not declared"},
      {"bra nowhere;", 5, "'nowhere' is not declared"},
      {"mov.u32 %r0, %tid.q;", 14, "'%tid' has no part '.q'"},
      {"ld.u32 %r0, [%r1-4];", 17, "is written '+-'"},
      {"mov.u32 %r0, 1/(2-2);", 15, "divides by zero"},
      {"mov.b32 %r0, 1.0+2;", 17, "constants of these types"},
      {".global .u8 g = 0xF0(1);", 17, "one whole byte"},
      {".reg .v4 .f64 v;", 10, "at most 16 bytes"},
      {".reg .v2 .b32 v; mov.b32 v.z, 0;", 26, "'v' has no part '.z'"},
      {".reg .b32 %r1;", 11, "'%r1' is declared twice"},
      {"mov.u32 %r0, 18446744073709551616;", 14, "at most 64 bits"},
      {"mov.b32 %r0, 0f3F8;", 14, "is not a number"},
      {"ld.u32 %r0, [%r1;", 17, "expected ']'"},
      {".reg .b33 x;", 6, "expected a scalar type"},
      {"a: a: ret;", 4, "'a' is declared twice"},
      {".shared .align 3 .b8 s[4];", 16, "power of two"},
      {"  /* open", 3, "never closed"},
      {"mov.u32 %r0, \xC3\xA9;", 14, "byte 0xC3"},
  }));
  const std::string text = kHeader + ".entry e() { .reg .b32 %r<2>;\n" + body + "\n}";
  const std::string message = error_of<ParseError>([&] { Module::parse(text, "e.ptx"); });
  CHECK_THAT(message, Says("e.ptx:5:" + std::to_string(column) + ": ") && Says(words));
}

TEST_CASE("no prefix of a module crashes the parser", "[text]") {
  std::size_t refused = 0;
  for (std::size_t length = 0; length < kEverything.size(); ++length) {
    refused +=
        error_of<ParseError>([&] { Module::parse(kEverything.substr(0, length)); }) != "no error"
            ? 1U
            : 0U;
  }
  CHECK(refused > kEverything.size() * 9 / 10);
}

TEST_CASE("the text does not depend on the locale", "[text]") {
  struct Continental : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::string plain = small_kernel().ptx() + Module::parse(kEverything).print();
  const std::locale previous = std::locale::global(std::locale(std::locale(), new Continental));
  const std::string foreign = small_kernel().ptx() + Module::parse(kEverything).print();
  std::locale::global(previous);
  CHECK(foreign == plain);
}

TEST_CASE("a module has the lowest version that serves", "[text]") {
  const auto version_for = [](Target target, bool uses_tanh) {
    Builder k("k", target, {32});
    const Global<f32> x = k.buffer<f32>("x");
    if (uses_tanh) store(x, tanh_approx(load(x)));
    return k.finish(Dim3{}).module().version().text();
  };
  CHECK(version_for(Target{75}, false) == "6.3");
  CHECK(version_for(Target{75}, true) == "7.0");
  CHECK(version_for(Target{90}, true) == "7.8");
  CHECK(version_for(Target::parse("sm_90a"), false) == "8.0");
  CHECK(version_for(Target{120}, false) == "8.7");
}

TEST_CASE("each GPU gets the newest target that it runs", "[text]") {
  CHECK_FALSE(Target::best_for({7, 0}));
  CHECK(Target::best_for({8, 7})->name() == "sm_86");
  CHECK(Target::best_for({9, 0})->name() == "sm_90a");
  CHECK(Target::best_for({10, 3})->name() == "sm_103a");
  CHECK(Target::best_for({12, 1})->name() == "sm_120f");
  CHECK(Target::best_for({11, 0})->name() == "sm_100");
}

}  // namespace
}  // namespace ptxgen::test
