// Writes the probes' kernels. sample_probe_data.cpp fills and judges their records.
#include "testing/sample_probes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "testing/samples.hpp"

namespace ptxgen::test {
namespace {

using isa::Mod;
using isa::Op;
using isa::OperandRule;
using Role = OperandRule::Role;

constexpr std::string_view kEntry = R"(.visible .entry probe_{index}(.param .u64 data) {{
.reg .pred %pred_<64>;
.reg .b8 %b8_<64>;
.reg .b16 %b16_<64>;
.reg .b32 %b32_<64>, %t, %x;
.reg .b64 %b64_<64>, %generic, %record, %word;
ld.param.u64 %generic, [data];
mov.u32 %t, %tid.x;
mov.u32 %x, %ctaid.x;
mad.lo.u32 %x, %x, {threads}, %t;
mad.wide.u32 %generic, %x, {record}, %generic;
cvta.to.global.u64 %record, %generic;
{body}ret;
}}
)";

class Writer {
 public:
  Writer(const isa::Form& form, const isa::Modifiers& modifiers)
      : form_(form), modifiers_(modifiers) {
    probe_.operation = {form.op, modifiers};
  }

  Probe write(Version version) && {
    isa::append_mnemonic(probe_.instruction, form_.op, modifiers_);
    std::string operands;
    for (std::size_t i = 0; i < form_.operands.size(); ++i)
      operands.append(i == 0 ? " " : ", ").append(operand(i));
    carry();
    probe_.version = version;
    probe_.body =
        fmt::format("{}{}{}{};\n{}", modifiers_.has(Mod::B128) ? ".reg .b128 %b128_<64>;\n" : "",
                    before_, probe_.instruction, operands, after_);
    return std::move(probe_);
  }

 private:
  /// Adds a cell, and returns its offset.
  std::size_t cell(Mod format, int bits, bool is_read, bool is_written) {
    format = format == Mod::B128 ? Mod::B64 : isa::element_of(format);
    const int elements = format == Mod::Pred ? 1 : bits / isa::bits_in(format);
    probe_.cells.push_back({format, elements, is_read, is_written});
    return probe_.record_bytes() - Probe::kCellBytes;
  }

  /// What an operand's register holds, which its type may not tell.
  Mod format_of(std::size_t index, Type type) const {
    if (modifiers_.shape().k != 0) {
      const isa::MatrixFormats formats = isa::matrix_formats(form_.op, modifiers_);
      return std::array{formats.d, formats.a, formats.b, formats.c}.at(index);
    }
    const Mod first = probe_.operation.format;
    if (first == Mod::U16x2 || first == Mod::S16x2 || first == Mod::F32x2) return first;
    if (form_.op != Op::Cvt) return isa::modifier_for(type);
    return index == 0 ? first : probe_.operation.source_format;
  }

  std::string through_cell(std::size_t index, std::size_t element, Type type) {
    std::string name = register_name(type, index, element);
    const bool is_written = form_.operands[index].is_written();
    const int bits = 8 * size_of(type);
    const std::size_t at = cell(format_of(index, type), bits, !is_written, is_written);
    if (type == Type::Pred && is_written) {
      after_ += fmt::format("selp.u32 %x, 1, 0, {};\nst.global.u32 [%record+{}], %x;\n", name, at);
    } else if (type == Type::Pred) {
      before_ += fmt::format("ld.global.u32 %x, [%record+{}];\nsetp.ne.u32 {}, %x, 0;\n", at, name);
    } else if (is_written) {
      after_ += fmt::format("st.global.b{} [%record+{}], {};\n", bits, at, name);
    } else {
      before_ += fmt::format("ld.global.b{} {}, [%record+{}];\n", bits, name, at);
    }
    return name;
  }

  /// Adds a cell that is copied to shared or local memory and back, and returns the register with
  /// its address. In shared memory, the threads' cells follow one another.
  std::string staged(Mod format, Space space) {
    const std::size_t at = cell(format, 8 * Probe::kCellBytes, true, true);
    const bool is_shared = space == Space::Shared;
    const auto add = [&](std::string& code, std::string_view lines, std::size_t offset = 0) {
      code += fmt::format(fmt::runtime(lines), fmt::arg("space", isa::name_of(space)),
                          fmt::arg("at", at), fmt::arg("offset", offset),
                          fmt::arg("bytes", Probe::kCellBytes * (is_shared ? Probe::kThreads : 1)));
    };
    add(before_, ".{space} .align 32 .b8 memory{at}[{bytes}];\n.reg .b32 %at{at};\n");
    add(before_, "mov.u32 %at{at}, memory{at};\n");
    if (is_shared) add(before_, "mad.lo.u32 %at{at}, %t, 32, %at{at};\n");
    after_ += "bar.sync 0;\n";
    for (std::size_t i = 0; i < Probe::kCellBytes; i += 8) {
      before_ += fmt::format("ld.global.b64 %word, [%record+{}];\n", at + i);
      add(before_, "st.{space}.b64 [%at{at}+{offset}], %word;\n", i);
      add(after_, "ld.{space}.b64 %word, [%at{at}+{offset}];\n", i);
      after_ += fmt::format("st.global.b64 [%record+{}], %word;\n", at + i);
    }
    before_ += "bar.sync 0;\n";
    return fmt::format("%at{}", at);
  }

  /// A cell's worth of memory for each thread, in the instruction's space.
  std::string address() {
    const Mod format = probe_.operation.format;
    const Space space = modifiers_.space();
    if (space == Space::Shared || space == Space::Local)
      return fmt::format("[{}]", staged(format, space));
    if (space == Space::Generic && modifiers_.has(Mod::M8n8)) {
      const std::string offset = staged(format, Space::Shared);
      before_ += fmt::format("cvt.u64.u32 %word, {};\ncvta.shared.u64 %word, %word;\n", offset);
      return "[%word]";
    }
    return fmt::format("[{}+{}]", space == Space::Global ? "%record" : "%generic",
                       cell(format, 8 * Probe::kCellBytes, true, true));
  }

  /// wmma's fragments mean nothing outside a device, so each is loaded from, or stored to, the
  /// cells of a whole warp. C is laid out like B, and D like A.
  std::string fragment(std::size_t index) {
    const Type type = isa::operand_type(form_, modifiers_, index);
    std::string registers;
    for (int i = 0; i < isa::element_count(form_, modifiers_, index); ++i)
      registers.append(i == 0 ? "{" : ", ")
          .append(register_name(type, index, static_cast<std::size_t>(i)));
    registers += "}";

    std::vector<Mod> layouts;
    std::copy_if(modifiers_.all().begin(), modifiers_.all().end(), std::back_inserter(layouts),
                 [](Mod mod) { return mod == Mod::Row || mod == Mod::Col; });
    const Mod shape =
        *std::find_if(modifiers_.all().begin(), modifiers_.all().end(), isa::is_shape);
    const Mod format = format_of(index, type);
    constexpr Op kTransfers[] = {Op::WmmaStore, Op::WmmaLoadA, Op::WmmaLoadB, Op::WmmaLoadC};
    std::string line = "and.b32 %x, %t, 31;\nmad.lo.s32 %x, %x, -32, ";
    line += staged(format, Space::Shared) + ";\n";
    isa::append_mnemonic(line, kTransfers[index],
                         {Mod::Sync, Mod::Aligned, layouts[index / 2], shape, Mod::Shared, format});
    if (index == 0) {
      after_.insert(0, fmt::format("{} [%x], {};\n", line, registers));
    } else {
      before_ += fmt::format("{} {}, [%x];\n", line, registers);
    }
    return registers;
  }

  std::string operand(std::size_t index) {
    const OperandRule& rule = form_.operands[index];
    if (form_.op == Op::WmmaMma) return fragment(index);
    if (rule.role == Role::Address) return address();
    if (rule.role == Role::Literal) return "0xd8";  // lop3's table
    if (rule.purpose == isa::Purpose::MemberMask) return "0xffffffff";
    if (rule.purpose == isa::Purpose::BarrierId) return "1";
    if (rule.purpose == isa::Purpose::Count) return fmt::to_string(Probe::kThreads);
    if (rule.purpose == isa::Purpose::CachePolicy) {
      before_ += "createpolicy.fractional.L2::evict_first.b64 %word;\n";
      return "%word";
    }
    Type type = isa::operand_type(form_, modifiers_, index);
    int count = isa::element_count(form_, modifiers_, index);
    if (count == OperandRule::kParts) {
      type = isa::untyped_of_size(size_of(type) / 2);
      count = 2;
    }
    std::string text = through_cell(index, 0, type);
    for (int i = 1; i < count; ++i)
      text.append(", ").append(through_cell(index, static_cast<std::size_t>(i), type));
    if (rule.takes_predicate) text.append("|").append(through_cell(index, 1, Type::Pred));
    return count > 1 || modifiers_.shape().k != 0 || modifiers_.has(Mod::X1)
               ? fmt::format("{{{}}}", text)
               : text;
  }

  void carry() {
    if (probe_.operation.reads_carry) {
      before_ += fmt::format("ld.global.u32 %x, [%record+{}];\nadd.cc.u32 %x, %x, 0xffffffff;\n",
                             cell(Mod::Pred, 1, true, false));
    }
    if (probe_.operation.writes_carry) {
      after_ += fmt::format("addc.u32 %x, 0, 0;\nst.global.u32 [%record+{}], %x;\n",
                            cell(Mod::U32, 32, false, true));
    }
  }

  const isa::Form& form_;
  const isa::Modifiers& modifiers_;
  Probe probe_;
  std::string before_;
  std::string after_;
};

}  // namespace

bool can_probe(const isa::Form& form) {
  using isa::Effect;
  switch (form.op) {
    case Op::Cvta: return false;
    case Op::Mma: return form.operands.size() == 4;
    case Op::Bar:
    case Op::Barrier: return form.operands[0].is_written();
    case Op::Activemask:
    case Op::Atom:
    case Op::Ld:
    case Op::Ldmatrix:
    case Op::Match:
    case Op::Movmatrix:
    case Op::Red:
    case Op::Redux:
    case Op::Shfl:
    case Op::St:
    case Op::Stmatrix:
    case Op::Vote:
    case Op::WmmaMma: return true;
    default:
      return form.effects == Effect::None ||
             includes(form.effects, Effect::ReadsCarry | Effect::WritesCarry);
  }
}

std::vector<Probe> probes_of(const isa::Form& form, Target target, std::size_t limit) {
  std::vector<Probe> probes;
  if (!can_probe(form)) return probes;
  for (const isa::Modifiers& modifiers : some_modifiers(form, limit)) {
    // No thread can fill these for itself.
    if (modifiers.space() == Space::Const || modifiers.space() == Space::Param) continue;
    const isa::Needs needs = isa::needs_of(ir::Instruction{&form, modifiers});
    const Version version = std::max(needs.version_on(target), target.first_version());
    // Probes share modules, so none may need an old version.
    if (needs.limit >= isa::Needs::Limit::BeforeVolta) continue;
    // In such an MMA an fp4 has a byte, which a cell's format cannot say.
    if (form.op == Op::Mma && modifiers.has(Mod::E2m1)) continue;
    if (!needs.find_lack(version, target)) probes.push_back(Writer(form, modifiers).write(version));
  }
  return probes;
}

Module module_of(std::span<const Probe> probes, Target target) {
  Version version = target.first_version();
  std::string entries;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    version = std::max(version, probes[i].version);
    entries +=
        fmt::format(kEntry, fmt::arg("index", i), fmt::arg("threads", Probe::kThreads),
                    fmt::arg("record", probes[i].record_bytes()), fmt::arg("body", probes[i].body));
  }
  return Module::parse(fmt::format(".version {}\n.target {}\n.address_size 64\n{}", version.text(),
                                   target.name(), entries),
                       "probes.ptx");
}

}  // namespace ptxgen::test
