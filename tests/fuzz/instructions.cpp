#include "fuzz/instructions.hpp"

#include <fmt/format.h>

#include "testing/samples.hpp"

namespace ptxgen::fuzz {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

std::string respelled(const isa::Form& form, const isa::Modifiers& modifiers, std::string text) {
  const ir::Instruction instruction{&form, modifiers};
  for (std::size_t i = 0; i < form.operands.size(); ++i) {
    if (form.operands[i].role != isa::OperandRule::Role::Address) continue;
    const isa::Purpose purpose = form.operands[i].purpose;
    const Space space = isa::operand_space(instruction, i);
    replace_all(text, fmt::format("[{}", test::register_name(Type::B64, i)),
                purpose == isa::Purpose::Mbarrier    ? "[bell"
                : purpose == isa::Purpose::TensorMap ? "[%rd2"
                : space == Space::Shared             ? "[%r1"
                                                     : "[%rd1");
  }
  for (const auto& [from, to] :
       {std::pair("%pred_", "%p"), std::pair("%b8_", "%rc"), std::pair("%b16_", "%rs"),
        std::pair("%b32_", "%r"), std::pair("%b64_", "%rd"), std::pair("%b128_", "%rq")})
    replace_all(text, from, to);
  return text;
}

}  // namespace

std::vector<std::vector<std::string>> instructions_by_row(std::size_t limit) {
  std::vector<std::vector<std::string>> rows;
  for (const isa::Form& form : isa::all_forms()) {
    std::vector<std::string> row;
    for (const isa::Modifiers& modifiers : test::some_modifiers(form, limit)) {
      if (const std::optional<test::Sample> sample = test::sample_of(form, modifiers))
        row.push_back(respelled(form, modifiers, sample->text));
    }
    if (!row.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

std::string module_around(const std::string& body) {
  return R"(.version 8.8
.target sm_90a
.address_size 64
.entry sample(.param .u64 data, .param .align 64 .b8 map[128], .param .u32 n) {
.reg .pred %p<64>; .reg .b8 %rc<64>; .reg .b16 %rs<64>; .reg .b32 %r<160>; .reg .b64 %rd<64>;
.reg .b128 %rq<64>; .shared .align 128 .b8 tile[2048]; .shared .b64 bell; ends: .branchtargets end;
ld.param.u64 %rd1, [data];
cvta.param.u64 %rd2, map;
mov.u32 %r8, %tid.x;
mov.u32 %r1, tile;
mad.lo.u32 %r1, %r8, 16, %r1;
setp.eq.u32 %p1, %r8, 0;
@%p1 mbarrier.init.shared.b64 [bell], 32;
bar.sync 0;
mov.u32 %r16, 16;
mov.u32 %r24, -1;
mov.u32 %r32, -1;
)" + body +
         R"(st.shared.u32 [%r0], %r0;
end:
ret;
}
)";
}

}  // namespace ptxgen::fuzz
