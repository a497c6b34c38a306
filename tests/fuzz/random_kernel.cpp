#include "fuzz/random_kernel.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ptxgen/runtime.hpp>
#include <random>

#include "runtime/scratch.hpp"

namespace ptxgen::fuzz {
namespace {

using fmt::format;

constexpr u32 kWords = 4096;
constexpr u32 kSharedBytes = 4096;
constexpr u32 kValues = 20;  ///< more than a vector machine has registers
constexpr u32 kIndices = 5;
constexpr std::array<u32, 16> kAwkward{
    0,          0x80000000, 0x7fc00001, 0xffc12345, 0x7f800000, 0xff800000, 0x00000001, 0x807fffff,
    0x3f800000, 0xc2fc0001, 0x42ffffff, 0x7f7fffff, 0x7f800001, 0xffffffff, 0x7fffffff, 0x477fe000};

class Choices {
 public:
  explicit Choices(std::string_view bytes) : left_(bytes) {}

  bool are_spent() const { return left_.empty(); }
  u32 below(u32 limit) {
    if (left_.empty()) return 0;
    const auto byte = static_cast<u8>(left_.front());
    left_.remove_prefix(1);
    return byte % limit;
  }
  bool one_in(u32 count) { return below(count) == count - 1; }
  template <class T>
  T among(std::initializer_list<T> items) {
    return items.begin()[below(static_cast<u32>(items.size()))];
  }

 private:
  std::string_view left_;
};

/// %v are any values, %i indices that mostly follow a pattern, %d are of 64 bits and %h of 16.
class Writer {
 public:
  explicit Writer(Choices& choices) : c_(choices) {}

  std::string module() {
    std::string body;
    for (u32 i = 0; i < kValues; ++i) body += format("ld.global.b32 %v{}, [%own+{}];\n", i, 52 * i);
    const u32 kept = c_.among({1U, 1U, 2U, 5U});
    while (!c_.are_spent()) body += statement(0, true);
    std::vector<std::string> results{"%i0", "%i1"};
    for (u32 i = 0; i < kValues; i += kept) results.push_back(format("%v{}", i));
    for (const std::string& result : results)
      body += format("mad.lo.u32 %sum, %sum, 33, {};\n", result);
    return format(R"(.version 8.0
.target sm_80
.address_size 64
.const .align 16 .u32 table[{0}] = {{2, 3, 5, 7, 11}};
.visible .entry e(.param .u64 data, .param .u64 out, .param .u32 n, .param .u32 stride) {{
.reg .b32 %t, %b, %n, %stride, %cells, %sum, %v<{1}>, %i<{2}>;
.reg .b64 %data, %out, %own, %d<3>; .reg .b16 %h<4>; .reg .pred %p<4>;
.shared .align 16 .b8 cells[{3}];
ld.param.u64 %data, [data]; ld.param.u64 %out, [out];
ld.param.u32 %n, [n]; ld.param.u32 %stride, [stride];
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %cells, cells; mov.u32 %sum, 0;
mad.lo.u32 %i0, %b, 256, %t; mov.u32 %i1, %t; shr.u32 %i2, %t, 3; mov.u32 %i3, %b;
and.b32 %i4, %t, 3; mad.wide.u32 %own, %i0, 4, %data; mad.wide.u32 %out, %i0, 4, %out;
cvt.u64.u32 %d0, %t; cvt.u64.u32 %d1, %b; mov.u64 %d2, -5;
mov.b32 {{%h0, %h1}}, %i0; ld.global.v2.b16 {{%h2, %h3}}, [%own];
setp.lt.u32 %p0, %t, %n; setp.lt.u32 %p1, %b, 2; setp.eq.u32 %p2, %i4, 0; setp.ne.u32 %p3, %n, 0;
{4}st.global.b32 [%out], %sum;
}})",
                  kSharedBytes / 4, kValues, kIndices, kSharedBytes, body);
  }

 private:
  using Operand = std::string (Writer::*)();

  std::string value() { return format("%v{}", c_.below(kValues)); }
  std::string index() { return format("%i{}", c_.below(kIndices)); }
  std::string wide() { return format("%d{}", c_.below(3)); }
  std::string half() { return format("%h{}", c_.below(4)); }
  std::string predicate() { return format("%p{}", c_.below(4)); }
  std::string small() { return format("{}", c_.among({1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 40, 0})); }
  std::string index_source() {
    if (c_.one_in(2)) return index();
    return c_.one_in(2) ? small()
                        : c_.among({"%n", "%stride", "%t", "%b", "-1", "0x7fffffc0", "-70"});
  }
  std::string integer() {
    return c_.one_in(6)   ? format("{}", kAwkward[c_.below(16)])
           : c_.one_in(4) ? index_source()
                          : value();
  }
  std::string real() { return c_.one_in(6) ? format("0f{:08x}", kAwkward[c_.below(16)]) : value(); }
  std::string guard() {
    if (!c_.one_in(5)) return "";
    const char* negation = c_.one_in(3) ? "!" : "";
    return format("@{}{} ", negation, predicate());
  }

  std::string instruction(std::string_view name, std::initializer_list<Operand> operands) {
    std::string text = guard().append(name);
    for (const Operand& operand : operands)
      text.append(&operand == operands.begin() ? " " : ", ").append((this->*operand)());
    return text + ";\n";
  }

  std::string comparison(std::string_view type, Operand source) {
    const char* how = type == "f32" && c_.one_in(2)
                          ? c_.among({"equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"})
                          : c_.among({"lt", "le", "gt", "ge", "eq", "ne"});
    return instruction(format("setp.{}.{}", how, type), {&Writer::predicate, source, source});
  }

  std::string integer_step(u32 bits, Operand result, Operand source) {
    const std::string type = format("{}{}", c_.among({'u', 's'}), bits);
    const auto typed = [&](const char* name) { return format("{}.{}", name, type); };
    const auto untyped = [&](const char* name) { return format("{}.b{}", name, bits); };
    const Operand count = c_.one_in(4) ? &Writer::index_source : &Writer::small;
    switch (c_.below(12)) {
      case 0:
        return instruction(typed(c_.among({"mad.lo", "mad.hi"})), {result, source, source, source});
      case 1: return instruction(untyped(c_.among({"and", "or", "xor"})), {result, source, source});
      case 2: return instruction(untyped("shl"), {result, source, count});
      case 3: return instruction(typed("shr"), {result, source, count});
      case 4:
      case 5: return comparison(type, source);
      case 6: return instruction(untyped("selp"), {result, source, source, &Writer::predicate});
      case 7: return instruction(untyped(c_.among({"mov", "not"})), {result, source});
      case 8:
        return instruction(format("{}.s{}", c_.among({"neg", "abs"}), bits), {result, source});
      case 9:
        return instruction(typed(c_.among({"div", "rem", "mul.hi"})), {result, source, source});
      default:
        return instruction(typed(c_.among({"add", "sub", "mul.lo", "min", "max"})),
                           {result, source, source});
    }
  }

  std::string float_step() {
    const Operand to = &Writer::value;
    const Operand from = &Writer::real;
    switch (c_.below(8)) {
      case 0: return comparison("f32", from);
      case 1: return instruction("selp.f32", {to, from, from, &Writer::predicate});
      case 2:
        return instruction(c_.among({"ex2.approx.f32", "ex2.approx.ftz.f32", "rcp.rn.f32",
                                     "rcp.approx.ftz.f32", "sqrt.rn.f32", "rsqrt.approx.ftz.f32",
                                     "abs.f32", "neg.f32", "mov.f32", "lg2.approx.f32"}),
                           {to, from});
      case 3:
      case 4: return instruction("fma.rn.f32", {to, from, from, from});
      default:
        return instruction(
            c_.among({"add.f32", "sub.f32", "mul.f32", "min.f32", "max.f32", "div.rn.f32",
                      "div.approx.f32", "div.full.f32", "copysign.f32"}),
            {to, from, from});
    }
  }

  std::string conversion() {
    const Operand v = &Writer::value;
    const Operand h = &Writer::half;
    const Operand i = &Writer::index;
    const Operand d = &Writer::wide;
    switch (c_.below(12)) {
      case 0:
        return instruction(
            c_.among({"cvt.rn.f16.f32", "cvt.rn.bf16.f32", "cvt.u16.u32", "cvt.s8.s32"}), {h, v});
      case 1:
        return instruction(c_.among({"cvt.f32.f16", "cvt.f32.bf16", "cvt.s32.s16", "cvt.u32.u8",
                                     "cvt.rn.f32.s16"}),
                           {v, h});
      case 2: return instruction(c_.among({"cvt.rn.f16x2.f32", "cvt.rn.bf16x2.f32"}), {v, v, v});
      case 3:
        return instruction(c_.among({"cvt.rn.f32.u32", "cvt.rn.f32.s32", "cvt.rzi.s32.f32"}),
                           {v, v});
      case 4: return instruction(c_.among({"cvt.u64.u32", "cvt.s64.s32"}), {d, i});
      case 5: return instruction("cvt.u32.u64", {i, d});
      case 6:
        return instruction(c_.among({"mad.wide.u32", "mad.wide.s32"}),
                           {d, i, &Writer::index_source, d});
      case 7:
        return format(
            fmt::runtime(c_.among({"mov.b32 {{%h0, %h2}}, {};\n", "mov.b32 {}, {{%h1, %h0}};\n"})),
            value());
      case 8:
        return instruction(c_.among({"bfe.u32", "bfe.s32"}),
                           {v, v, &Writer::small, &Writer::small});
      case 9: return instruction("lop3.b32", {v, v, v, v, &Writer::byte});
      case 10: return instruction("prmt.b32", {v, v, v, &Writer::selectors});
      default:
        return instruction(c_.among({"and.pred", "or.pred", "xor.pred"}),
                           {&Writer::predicate, &Writer::predicate, &Writer::predicate});
    }
  }
  std::string byte() { return format("{}", c_.below(256)); }
  std::string selectors() {
    return format("{}", c_.among({0x5410, 0x7632, 0x0123, 0x4440, 0xb9a8}));
  }

  /// A tile of sums whose factors are shared.
  std::string sums() {
    std::string text;
    for (u32 term = 0, terms = 8 + c_.below(32); term < terms; ++term)
      text += format("fma.rn.f32 %v{0}, %v{1}, %v{2}, %v{0};\n", 8 + term % 12, term / 3 % 4,
                     4 + term % 4);
    return text;
  }

  /// Sets `name` to the address of an access. A few are outside their memory.
  std::string address(std::string_view name, std::string_view space, u32 bytes) {
    const std::string from = c_.one_in(12) ? value() : index();
    const u32 room = (space == "global" ? 4 * kWords : kSharedBytes) / 2 / bytes;
    std::string text = format(".reg .b32 {0}i; .reg .b64 {0}; ", name);
    text += c_.one_in(24) ? format("mov.b32 {}i, {}; ", name, from)
                          : format("and.b32 {}i, {}, {}; ", name, from, room - 1);
    const u32 step = c_.one_in(64) ? 1 : bytes;
    if (space == "global") return text + format("mad.wide.u32 {0}, {0}i, {1}, %data; ", name, step);
    return text + format("mov.u64 {0}, {1}; mad.wide.u32 {0}, {0}i, {2}, {0}; ", name,
                         space == "const" ? "table" : "cells", step);
  }

  std::string access() {
    const bool stores = c_.one_in(2);
    const std::string_view space =
        !stores && c_.one_in(8) ? "const" : c_.among({"global", "shared"});
    const u32 size = c_.among({4U, 4U, 4U, 2U, 1U, 8U});
    const u32 count = size == 8 ? 1 : c_.among({1U, 1U, 2U, 4U});
    const bool is_half = size <= 2 && c_.one_in(2);
    const u32 first = c_.below(kValues - 3);
    std::vector<std::string> registers;
    registers.reserve(count);
    for (u32 i = 0; i < count; ++i)
      registers.push_back(size == 8 ? wide()
                          : is_half ? format("%h{}", i)
                                    : format("%v{}", first + i));
    if (count == 1 && size == 4 && c_.one_in(6)) registers = {index()};
    const std::string data =
        count == 1 ? registers[0] : format("{{{}}}", fmt::join(registers, ", "));

    std::string text = "{ " + address("a", space, size * count);
    const bool is_generic = c_.one_in(5);
    if (is_generic) text += format("cvta.{}.u64 a, a; ", space);
    const std::string place = format("[a+{}]", size * count * c_.below(40));
    const char kind = c_.among({'u', 's'});
    return text + format("{}{}{}{}{}.{}{} {}, {}; }}\n", guard(), stores ? "st" : "ld",
                         is_generic ? "" : ".", is_generic ? "" : space,
                         count == 1 ? "" : format(".v{}", count), kind, 8 * size,
                         stores ? place : data, stores ? data : place);
  }

  std::string copy() {
    if (c_.one_in(3))
      return guard() + c_.among({"cp.async.wait_all;\n", "cp.async.commit_group;\n",
                                 "cp.async.wait_group 1;\n"});
    const u32 bytes = c_.among({4U, 8U, 16U});
    std::string text = "{ .reg .b32 size; " + address("to", "shared", bytes);
    text += address("from", "global", bytes);
    text += c_.one_in(2) ? format("selp.b32 size, {}, 0, {}; ", bytes, predicate())
                         : format("min.u32 size, {}, {}; ", index(), bytes);
    const char* last = c_.among({"", ", size", ", %p0"});
    return text +
           format("{}cp.async.ca.shared.global [to], [from], {}{}; }}\n", guard(), bytes, last);
  }

  std::string meeting() {
    switch (c_.below(6)) {
      case 0:
      case 1: return "bar.sync 0;\n";
      case 2:
        return "mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%v0, %v1, %v2, %v3}, "
               "{%v4, %v5}, {%v6}, {%v0, %v1, %v2, %v3};\n";
      default: break;
    }
    std::string text = format("shfl.sync.{}.b32 ", c_.among({"bfly", "up", "down", "idx"}));
    text += value() + (c_.one_in(4) ? "|%p1, " : ", ");
    text += value() + ", ";
    text += c_.one_in(4) ? index_source() : small();
    return text + format(", {}, -1;\n", c_.among({"31", "0", "0x181f", "0x1c1f"}));
  }

  std::string block(u32 depth, bool is_converged) {
    std::string text;
    for (u32 count = 1 + c_.below(10); count > 0; --count)
      text += statement(depth + 1, is_converged);
    return text;
  }

  std::string branch(u32 depth) {
    const std::string label = format("past{}", labels_++);
    const std::string test = c_.one_in(2) ? comparison("s32", &Writer::index_source) : "";
    const std::string jump = format("@{} bra {};\n", predicate(), label);
    return test + jump + block(depth, false) + label + ":\n";
  }

  std::string loop(u32 depth, bool is_converged) {
    const u32 number = labels_++;
    const bool diverges = c_.one_in(4);
    const std::string moved = index();
    const std::string step = index_source();
    const u32 turns = 2 + c_.below(5);
    return format(
        "{{ .reg .b32 k{0}; .reg .pred q; and.b32 k{0}, %t, {1};\ntop{0}:\n{2}add.u32 {3}, {3}, "
        "{4}; "
        "add.u32 k{0}, k{0}, 1; setp.lt.u32 q, k{0}, {5}; @q bra top{0}; }}\n",
        number, diverges ? 3 : 0, block(depth, is_converged && !diverges), moved, step, turns);
  }

  std::string statement(u32 depth, bool is_converged) {
    switch (c_.below(24)) {
      case 0:
      case 1:
      case 2: return integer_step(32, &Writer::value, &Writer::integer);
      case 3:
      case 4:
      case 5:
      case 6: return integer_step(32, &Writer::index, &Writer::index_source);
      case 7:
        return c_.one_in(2) ? integer_step(64, &Writer::wide, &Writer::wide)
                            : integer_step(16, &Writer::half, &Writer::half);
      case 8:
      case 9: return conversion();
      case 10:
      case 11:
      case 12:
      case 13: return access();
      case 14: return copy();
      case 15:
      case 16: return is_converged || c_.one_in(32) ? meeting() : access();
      case 17: return depth < 2 ? branch(depth) : "";
      case 18: return depth < 2 ? loop(depth, is_converged) : "";
      case 19:
        if (c_.one_in(24)) return format("@{} ret;\n", predicate());
        return c_.one_in(2) ? sums() : format("atom.global.add.u32 {}, [%data+64], 1;\n", value());
      default: return float_step();
    }
  }

  Choices& c_;
  u32 labels_ = 0;
};

struct Outcome {
  std::string fault;
  std::vector<u32> data;
  std::vector<u32> out;

  bool operator==(const Outcome&) const = default;
};

std::vector<u32> awkward_words() {
  std::minstd_rand random(1);
  std::vector<u32> words(kWords);
  for (u32& word : words) {
    const auto bits = static_cast<u32>(random());
    word = bits % 8 == 0   ? kAwkward[bits / 8 % 16]
           : bits % 8 == 1 ? bits
                           : std::bit_cast<u32>(static_cast<f32>(bits % 40000) / 128 - 150);
  }
  return words;
}

}  // namespace

std::optional<std::string> find_mistranslation(std::string_view bytes) {
  static const Device cpu = Device::open("cpu", {.threads = 1, .checks = Checks::None});
  static const std::vector<u32> words = awkward_words();
  Choices choices(bytes);
  const u32 threads = choices.among({128U, 64U, 256U, 32U, 160U, 100U});
  const Inspection inspection{.sanitize = choices.one_in(10),
                              .max_steps = choices.one_in(10) ? 1000 + 8 * choices.below(64) : 0};
  const std::array<std::array<u32, 2>, 3> parameters{
      {{1000, 16}, {choices.below(256), 16}, {choices.below(256), choices.below(40)}}};
  const std::string text = Writer(choices).module();
  const Module module = Module::parse(text, "random.ptx");
  const auto load = [&](const char* when) {
    const test::ScopedVariable setting("PTXGEN_TRANSLATE", when);
    return cpu.load(module);
  };
  const std::array programs{load("never"), load("always")};

  Buffer<u32> data = cpu.upload(words);
  Buffer<u32> out = cpu.upload(words);
  for (const auto& parameter : parameters) {
    const auto outcome_of = [&](const Program& program) {
      data.upload(words);
      out.upload(words);
      std::string fault;
      try {
        program.run(Launch{.grid = {5},
                           .block = {threads},
                           .arguments = {data, out, parameter[0], parameter[1]}},
                    {.inspection = inspection});
      } catch (const KernelFault& error) {
        fault = error.what();
      }
      return Outcome{fault, data.download(), out.download()};
    };
    const Outcome wanted = outcome_of(programs[0]);
    const Outcome got = outcome_of(programs[1]);
    if (got == wanted) continue;
    return format(
        "with {} threads, n = {} and stride = {}, the interpreter says '{}' and the translator "
        "'{}'{}{}:\n{}",
        threads, parameter[0], parameter[1], wanted.fault, got.fault,
        got.data != wanted.data ? ", with other data" : "",
        got.out != wanted.out ? ", with other results" : "", text);
  }
  return std::nullopt;
}

}  // namespace ptxgen::fuzz
