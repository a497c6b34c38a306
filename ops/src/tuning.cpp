#include <fmt/format.h>

#include <bit>
#include <mutex>
#include <ptxgen/ops/tuning.hpp>
#include <tuple>

#include "forks.hpp"
#include "replays.hpp"
#include "stored_tilings.hpp"
#include "tuning_file.hpp"

namespace ptxgen::ops {
namespace {

/// The file's entries, as this process last read them.
class Snapshot {
 public:
  // Never destroyed, since other threads may still launch.
  static Snapshot& instance() {
    static auto* const snapshot = new Snapshot;
    return *snapshot;
  }

  std::shared_ptr<const TuningFile::Entries> entries() {
    const std::scoped_lock lock(mutex_);
    if (!entries_) entries_ = std::make_shared<const TuningFile::Entries>(read());
    return entries_;
  }
  void drop() {
    const std::scoped_lock lock(mutex_);
    entries_.reset();
  }

 private:
  static TuningFile::Entries read() {
    try {
      const std::optional<TuningFile> file = TuningFile::locate();
      return file ? file->read() : TuningFile::Entries{};
    } catch (const Error&) {
      return {};  // the heuristic serves, and `ptxgen tune` says what is wrong
    }
  }

  std::mutex& mutex_ = fork_safe_mutex();
  std::shared_ptr<const TuningFile::Entries> entries_;
};

TuningFile required_file() {
  const std::optional<TuningFile> file = TuningFile::locate();
  if (!file) throw Error("there is no tuning file; name one in PTXGEN_TUNING_FILE");
  return *file;
}

/// Up to a power of two, or three quarters of one.
u64 rounded(s64 size) {
  const u64 power = std::bit_ceil(static_cast<u64>(size));
  return static_cast<u64>(size) <= power / 4 * 3 ? power / 4 * 3 : power;
}

template <class Spec, class CallOfSpec>
Spec look_up(const TuningFile::Entries& entries, const Spec& fitted, const CallOfSpec& call,
             const Device& device) {
  const auto found = entries.find({key_of(device), shape_class(fitted, call)});
  if (found == entries.end()) return fitted;
  Spec spec = fitted;
  spec.tiling = found->second;
  try {
    return fit(std::move(spec), call, device.processors(), device.target());
  } catch (const ArgumentError&) {
    return fitted;  // another release's tiling, or one that only some calls of the class can take
  }
}

// What decides the tilings that a call can take, besides what its fitted spec says.

auto traits_of(const kernels::GemmCall& call) {
  return std::tuple(call.m, call.n, call.k, call.batch, call.beta == 0, call.a.row_stride,
                    call.a.batch_stride, call.b.row_stride, call.b.batch_stride, call.c.row_stride,
                    call.c.batch_stride);
}

auto traits_of(const kernels::AttentionCall& call) {
  return std::tuple(call.batch, call.heads, call.queries, call.keys, call.window,
                    std::bit_cast<u32>(call.scale.value_or(1)), call.q.strides, call.k.strides,
                    call.v.strides, call.o.strides);
}

/// A look-up takes as long as a launch, so each thread keeps its recent answers.
template <class Spec, class CallOfSpec>
Spec with_stored_tiling(const Spec& fitted, const CallOfSpec& call, const Device& device) {
  constexpr std::size_t kMostAnswers = 1024;
  const auto entries = Snapshot::instance().entries();
  if (entries->empty() || !fitted.tiling.empty()) return fitted;
  std::tuple question(traits_of(call), entries, device.id(), device.processors(),
                      device.target().name(), fitted);
  thread_local std::map<decltype(question), Spec> answers;
  if (const auto known = answers.find(question); known != answers.end()) return known->second;
  if (answers.size() == kMostAnswers) answers.clear();
  return answers[std::move(question)] = look_up(*entries, fitted, call, device);
}

}  // namespace

kernels::GemmSpec fit_tuned(const kernels::GemmSpec& spec, const kernels::GemmCall& call,
                            const Device& device) {
  kernels::GemmSpec fitted = fit(spec, call, device.processors(), device.target());
  if (spec.variant != kernels::GemmVariant::Auto) return fitted;
  return with_stored_tiling(fitted, call, device);
}

kernels::AttentionSpec fit_tuned(const kernels::AttentionSpec& spec,
                                 const kernels::AttentionCall& call, const Device& device) {
  return with_stored_tiling(fit(spec, call, device.processors(), device.target()), call, device);
}

std::string shape_class(const kernels::GemmSpec& spec, const kernels::GemmCall& call) {
  return fmt::format("gemm {}>{} {}{} m={} n={} k={} batch={} align={},{}{}{}{}{}{}",
                     name_of(spec.type), name_of(spec.output.value_or(spec.type)),
                     spec.trans_a ? 't' : 'n', spec.trans_b ? 't' : 'n', rounded(call.m),
                     rounded(call.n), rounded(call.k), rounded(call.batch), spec.input_alignment,
                     spec.output_alignment, spec.bias ? " bias" : "",
                     spec.activation != kernels::Activation::None ? " activation" : "",
                     spec.residual ? " residual" : "", spec.epilogue ? " epilogue" : "",
                     spec.batch_invariant ? " invariant" : "");
}

std::string shape_class(const kernels::AttentionSpec& spec, const kernels::AttentionCall& call) {
  return fmt::format(
      "attention {} dim={} queries={} keys={} heads={} group={}{}{}{}{}{}{}{}{}{}{}{}{}",
      name_of(spec.type), spec.head_dim, rounded(call.queries), rounded(call.keys),
      rounded(call.batch * call.heads), spec.group, spec.causal ? " causal" : "",
      spec.window ? " window" : "", spec.key_lengths ? " lengths" : "",
      spec.page_size != 0 ? " paged" : "", spec.aligned ? "" : " unaligned",
      spec.value_dim != 0 ? fmt::format(" values={}", spec.value_dim) : "",
      spec.packed ? " packed" : "", spec.mask ? " mask" : "", spec.softcap ? " softcap" : "",
      spec.score_mod || spec.mask_mod ? " hooks" : "", spec.batch_invariant ? " invariant" : "",
      spec.cache ? " fp8" : "");
}

std::string key_of(const Device& device) {
  return fmt::format("{}, {}, {}", device.name(), device.target().name(), device.processors());
}

std::string prepare_tuning_file() {
  const TuningFile file = required_file();
  file.prepare();
  return file.path().string();
}

void store_tiling(const Device& device, const std::string& shape_class, const std::string& tiling) {
  required_file().store({key_of(device), shape_class}, tiling);
  reload_tuning();
}

void reload_tuning() {
  Snapshot::instance().drop();
  forget_replays();
}

}  // namespace ptxgen::ops
