#include "attention/flash.hpp"
#include "attention/split_keys.hpp"
#include "attention/tma.hpp"

namespace ptxgen::kernels {

Kernel attention(const AttentionSpec& spec, Target target) {
  check_spec(spec);
  if (spec.schedule.tma) return attend_with_tma(spec, target);
  const AttentionTiling tiling = AttentionTiling::choose(spec, target);
  Kernel flash = flash_attention(spec, tiling, target);
  if (!spec.schedule.splits) return flash;
  return Split::supply(std::move(flash), [spec, rows = tiling.rows()](const Call& call) {
    return needs_of_split(spec, AttentionSizes::read(spec, call), rows);
  });
}

}  // namespace ptxgen::kernels
