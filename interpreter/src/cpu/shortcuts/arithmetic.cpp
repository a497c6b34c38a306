// Vector kernels, one after another, with no dispatch between them.
#include "cpu/group.hpp"
#include "cpu/shortcuts/shortcut.hpp"

namespace ptxgen::cpu {
namespace {

class Arithmetic final : public Shortcut {
 public:
  static Match match(std::span<const Step> steps) {
    auto run = std::make_shared<Arithmetic>();
    std::size_t count = 0;
    for (; count < steps.size(); ++count) {
      const Step& step = steps[count];
      if (step.is_hoisted) continue;
      if (step.kernel == nullptr) break;
      run->approximates_ |= step.operation.is_approximate();
      Item& item = run->items_.emplace_back(Item{step.kernel, step.out[0].offset, {}});
      for (std::size_t i = 0; i < step.in.size(); ++i)
        item.in[i] = {step.in[i].offset, step.in[i].uniform ? 0 : ~u32{0}};
    }
    return count != 0 ? Match{run, count} : Match{};
  }

  bool take(Group& group) const override {
    if (approximates_ && group.job().launch.inspection.worst_error) return false;
    std::byte* const file = group.registers();
    const std::size_t width = group.width();
    for (const auto& [kernel, out, in] : items_) {
      const Row sources[] = {in[0].row(file), in[1].row(file), in[2].row(file)};
      kernel(file + out, sources, width);
    }
    return true;
  }

 private:
  struct Source {
    u32 offset;
    u32 index_mask;

    Row row(const std::byte* file) const { return {file + offset, index_mask}; }
  };
  struct Item {
    LaneKernel kernel;
    u32 out;
    std::array<Source, 3> in;
  };

  std::vector<Item> items_;
  bool approximates_ = false;
};

}  // namespace

Match match_arithmetic(std::span<const Step> steps) { return Arithmetic::match(steps); }

}  // namespace ptxgen::cpu
