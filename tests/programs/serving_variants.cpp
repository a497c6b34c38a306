// serving_variants TARGET FOLDER: writes the PTX of the variants that only the library can select,
// at the sizes that need the most registers, for test_assembly.py.
#include <fmt/format.h>

#include <fstream>
#include <ptxgen/detail/moments.hpp>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/elementwise.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/rows.hpp>

namespace {

using namespace ptxgen;
using namespace ptxgen::kernels;

using Write = std::function<void(const std::string& name, const Kernel& kernel)>;

constexpr DeviceSpan kSomewhere{16};

void write_attention_features(Type type, Target target, const Write& write) {
  for (const auto& [width, value_width] : {std::pair(64, 0), {128, 0}, {192, 128}, {256, 0}}) {
    const auto write_with = [&, width = width, value_width = value_width](
                                std::string_view name, bool causal, int page_size, auto change) {
      AttentionCall call{
          .heads = 3, .kv_heads = 1, .queries = 4224, .keys = 4224, .log_sum_exp = kSomewhere};
      change(call);
      const AttentionSpec spec{type, width, causal, page_size, {}, value_width};
      write(fmt::format("{}_{}", name, width), attention(fit(spec, call, 1, target), target));
    };
    const auto serve = [](AttentionCall& call) {
      call.window = 1000;
      call.key_lengths = call.sinks = kSomewhere;
    };
    write_with("plain", width == 64, 0, [](AttentionCall&) {});
    write_with("ragged", true, 0, serve);
    write_with("pages", true, 16, [&](AttentionCall& call) {
      serve(call);
      call.block_table = kSomewhere;
      call.pages = 300;
    });
    write_with("flags", true, 0, [](AttentionCall& call) {
      call.mask = {kSomewhere, Type::U8, {0, 0, 1, 4224}};
    });
    write_with("capped", true, 0, [](AttentionCall& call) {
      call.softcap = 30;
      call.window = 1000;
    });
    write_with("added", false, 0, [](AttentionCall& call) {
      call.mask = {kSomewhere, Type::BF16, {0, 0, 4224, 1}};
    });
    write_with("both", false, 0, [](AttentionCall& call) {
      call.softcap = 30;
      call.mask = {kSomewhere, Type::F32, {0, 0, 4224, 1}};
    });
    const std::vector<HookInput> inputs{{Type::F32, 1}, {Type::S32, 1}};
    AttentionSpec hooked{type, width, true, 0, {}, value_width};
    hooked.score_mod = ScoreMod(
        [](auto score, auto, auto head, auto query, auto key, const HookTensors& in) {
          return fma(in[0].at(head), cast<f32>(key - query), score);
        },
        inputs);
    hooked.mask_mod =
        MaskMod([](auto, auto, auto query, auto key,
                   const HookTensors& in) { return in[1].at<s32>(query) == in[1].at<s32>(key); },
                inputs);
    write(fmt::format("hooks_{}", width),
          attention(fit(hooked, {.queries = 4224, .keys = 4224}, 1, target), target));
    write_with("packed", true, 0, [](AttentionCall& call) {
      call.window = 1000;
      call.query_offsets = call.key_offsets = kSomewhere;
    });
  }
}

std::array<const char*, 2> widest_tilings(Target target) {
  const std::optional<MmaAtom::Team> team = MmaAtom::team_with_tma(target);
  if (team == MmaAtom::Team::Warpgroup) return {"wgmma-128x256-pairs", "wgmma-128x256-split"};
  if (team == MmaAtom::Team::Thread) return {"tcgen05-128x256-pairs", "tcgen05-128x256-split"};
  return {team ? "tma-128x128-pingpong" : "large", "medium"};
}

void write_gemm_epilogues(Target target, const Write& write) {
  GemmSpec scaled{Type::BF16, {}, false, true, true, Activation::Gelu};
  scaled.epilogue = GemmEpilogue(
      [](auto x, auto row, auto col, const HookTensors& in) {
        const Val<f32> factor = in[0].at(row);
        return fma(x, factor, in[1].at(row, col));
      },
      {{Type::F32, 1}, {Type::BF16, 2}});
  for (const s64 rows : {32, 1024, 8192}) {
    write(fmt::format("hook_{}", rows),
          gemm(fit(scaled, {.m = rows, .n = 4096, .k = 4096}, 132, target), target));
  }
  for (const Type output : {Type::BF16, Type::F32}) {
    for (const s64 cols : {4096, 4095}) {
      GemmSpec spec{Type::BF16, output, false, true, true, Activation::Gelu};
      spec.bias_type = spec.residual = Type::F32;
      GemmCall call{.m = 4096, .n = cols, .k = 4096, .beta = 1};
      if (target.sm >= 100) {
        // Its widest tiles take only a light residual.
        write(fmt::format("residual_{}_{}_beta", name_of(output), cols),
              gemm(fit(spec, call, 132, target), target));
        if (cols % 8 != 0) continue;
        call.beta = 0;
        spec.activation = Activation::Relu;
        spec.residual = Type::BF16;
      }
      for (const char* tiling : widest_tilings(target)) {
        spec.tiling = tiling;
        write(fmt::format("residual_{}_{}_{}", name_of(output), cols, tiling),
              gemm(fit(spec, call, 132, target), target));
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 3) return 2;
  const Target target = Target::parse(argv[1]);
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    const auto write = [&](const std::string& name, const Kernel& kernel) {
      std::ofstream(fmt::format("{}/{}_{}.ptx", argv[2], name_of(type), name)) << kernel.ptx();
    };
    for (const int width : {64, 128, 256}) {
      AttentionSpec spec{.type = type,
                         .head_dim = width,
                         .causal = true,
                         .group = 3,
                         .window = true,
                         .key_lengths = true,
                         .log_sum_exp = true};
      write(fmt::format("window_{}", width), attention(spec, target));
      spec.aligned = false;
      write(fmt::format("unaligned_{}", width), attention(spec, target));
      spec.aligned = true;
      spec.page_size = 24;
      spec.group = 4;
      if (width != 64) spec.schedule = {.few_queries = true, .splits = true, .processors = 132};
      write(fmt::format("paged_{}", width), attention(spec, target));
    }
    if (type != Type::F16) write_attention_features(type, target, write);
    if (type == Type::BF16) write_gemm_epilogues(target, write);
    write(
        "residual_wide",
        row_kernel({RowOperation::LayerNorm, type, {}, true, true, true, true, 16, 16384}, target));
    write("residual_narrow",
          row_kernel({RowOperation::RmsNorm, type, {}, true, true, true, true, size_of(type), 8192},
                     target));
    write("residual_streamed",
          row_kernel({RowOperation::LayerNorm, type, {}, true, true, true, true, 16, 0}, target));
    const RowSpec::InF32 all{true, true, true, true, true};
    write("residual_f32", row_kernel({RowOperation::LayerNorm, type, all, true, true, true, true,
                                      16, target.sm >= 90 ? 131072 : 16384},
                                     target));
    write("convert", copy({{{type}, {Type::S64}}, 7, 1}, target));
    write("moments", channel_moments({type, type == Type::F16}, target));
    write("map", bias_activation({{{type}, {Type::F32, true}, {type}}, 7, 8}, Activation::GeluErf,
                                 target));
  }
}
