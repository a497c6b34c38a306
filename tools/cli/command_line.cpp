// The command line's grammar and help. Only this file includes CLI11, which is slow to compile.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "support/text.hpp"

namespace ptxgen::tools {
namespace {

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

template <class T>
void add_choice_of(CLI::App& app, const std::string& name,
                   const std::function<void(const T&)>& store, const Choices<T>& choices,
                   const std::string& help) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  const std::string all = fmt::format("{}", fmt::join(names, "|"));
  const auto choose = [store, choices, name, all](const std::string& word) {
    const auto found = std::find_if(choices.begin(), choices.end(),
                                    [&](const auto& choice) { return choice.first == word; });
    if (found == choices.end())
      throw CLI::ValidationError(name, fmt::format("'{}' is not one of {}", word, all));
    store(found->second);
  };
  app.add_option_function<std::string>(name, choose, help)->type_name(all);
}

template <class T, class Field>
void add_choice(CLI::App& app, const std::string& name, Field& field, const Choices<T>& choices,
                const std::string& help) {
  add_choice_of<T>(
      app, name, [&field](const T& choice) { field = choice; }, choices, help);
}

/// CLI11's own reading takes 010 as eight, and lets a negative number wrap.
template <class T, class Store>
void add_count(CLI::App& app, const std::string& name, const Store& store,
               const std::string& help) {
  const auto read = [store, name](const std::string& word) {
    const std::optional<T> count = word.starts_with('-') ? std::nullopt : number_in<T>(word);
    if (!count)
      throw CLI::ValidationError(name, fmt::format("'{}' is not a whole number from 0 to {}", word,
                                                   std::numeric_limits<T>::max()));
    store(*count);
  };
  app.add_option_function<std::string>(name, read, help)->type_name("N");
}

/// CLI11's own reading lets a number overflow, or vanish.
void add_f32(CLI::App& app, const std::string& name, const std::function<void(f32)>& store,
             const std::string& help) {
  const auto read = [store, name](const std::string& word) {
    const auto number =
        number_in<f32>(std::string_view(word).substr(word.starts_with('+') ? 1 : 0));
    if (!number)
      throw CLI::ValidationError(name, fmt::format("'{}' is not a number that fits f32", word));
    store(*number);
  };
  app.add_option_function<std::string>(name, read, help)->type_name("X");
}

/// The kernels' ops, each with the options that the command line fills in.
template <class Visit>
void for_each_op(KernelOptions& options, const Visit& visit) {
  using namespace ops::declared;
  visit(Matmul(), options.matmul, "gemm");
  visit(Attention(), options.attention, "attention");
  visit(AnyNorm(), options.norm, "layernorm, rmsnorm");
  visit(BiasActivation(), options.bias_activation, "bias-activation");
  visit(Linear(), options.linear, "linear");
  visit(Rope(), options.rope, "rope");
  visit(Sample(), options.sample, "sample");
}

/// Calls `visit(kernels, field)` for each op that has a flag for an option of that name and type.
template <class T, class Visit>
void for_each_field(KernelOptions& options, std::string_view name, const Visit& visit) {
  for_each_op(options, [&]<class Op>(Op, typename Op::Options& of_op, const char* kernels) {
    ops::declared::for_each_option<Op>([&](const auto& option) {
      if constexpr (std::is_same_v<decltype(of_op.*option.member), T&>) {
        if (option.help != nullptr && option.name == name) visit(kernels, of_op.*option.member);
      }
    });
  });
}

/// One flag sets the option in every op that has it.
template <class Options, class T>
void add_flag_for(CLI::App& app, KernelOptions& options,
                  const ops::declared::Option<Options, T>& option) {
  const std::string flag = flag_for(option.name);
  if (option.help == nullptr || app.get_option_no_throw(flag) != nullptr) return;
  std::vector<const char*> kernels;
  std::vector<T*> fields;
  for_each_field<T>(options, option.name, [&](const char* of_op, T& field) {
    kernels.push_back(of_op);
    fields.push_back(&field);
  });
  const std::string help = fmt::format("{}: {}", fmt::join(kernels, ", "), option.help);
  const auto store = [fields](const auto& value) {
    for (T* field : fields) *field = value;
  };
  if constexpr (std::is_same_v<T, std::optional<Tensor>> ||
                std::is_same_v<T, std::optional<Weights>>) {
    app.add_flag_function(
        flag, [&options, name = option.name](s64 count) { options.want(name, count > 0); }, help);
  } else if constexpr (std::is_same_v<T, bool>) {
    app.add_flag_function(
        flag, [store](s64 count) { store(count > 0); }, help);
  } else if constexpr (std::is_integral_v<T>) {
    add_count<T>(app, flag, store, help);
  } else if constexpr (std::is_same_v<T, ops::Activation>) {
    Choices<T> activations;
    for (const T activation : kernels::all_activations())
      activations.emplace_back(name_of(activation), activation);
    add_choice_of<T>(app, flag, store, activations, help);
  } else {
    add_f32(app, flag, store, help);
  }
}

void add_arch(CLI::App& app, Options& options, const std::string& help) {
  Choices<Target> targets;
  for (const Target& target : Target::all()) targets.emplace_back(target.name(), target);
  add_choice(app, "--arch", options.device_options.target, targets, help);
}

void add_threads(CLI::App& app, Options& options) {
  add_count<int>(
      app, "--threads", [&options](int count) { options.device_options.threads = count; },
      "Host threads for the interpreter (default: one for each core)");
}

void add_processors(CLI::App& app, Options& options, const std::string& help) {
  const auto store = [&options](int count) {
    if (count == 0) throw CLI::ValidationError("--processors", "there must be 1 or more");
    options.device_options.processors = count;
  };
  add_count<int>(app, "--processors", store, help);
}

void add_card(CLI::App& app, Options& options) {
  add_arch(app, options, "The target whose PTX runs (default: the device's own)");
  add_processors(app, options,
                 "Run on the CPU, and pick kernels as a GPU with this many multiprocessors would");
}

void add_device(CLI::App& app, Options& options) {
  app.add_option("--device", options.device, "Where to run (default: auto, a GPU if there is one)")
      ->type_name("auto|cpu|cuda[:N]");
  add_threads(app, options);
}

/// `--seed` is for the warps' order, the errors of approximations, and any random data.
void add_inspection(CLI::App& app, Options& options, bool is_one_call) {
  Inspection& inspection = options.device_options.inspection;
  app.add_flag("--sanitize", inspection.sanitize,
               "Run on the CPU, and stop at a race, a missing wait or a use of unwritten memory");
  app.add_option("--disable", inspection.disabled,
                 "Have --sanitize leave a rule out; may be repeated")
      ->type_name("RULE")
      ->allow_extra_args(false);
  app.add_flag(
      "--worst-error", inspection.worst_error,
      "Run on the CPU, and give approximate instructions the largest error that PTX allows");
  add_count<u64>(
      app, "--seed", [&](u64 seed) { options.seed = inspection.seed = seed; },
      "For random data, the order of warps in --sanitize, and --worst-error (default: 0)");
  add_count<u64>(
      app, "--max-steps", [&](u64 steps) { inspection.max_steps = steps; },
      "Run on the CPU, and stop a warp that still loops after this many instructions");
  if (!is_one_call) return;
  app.add_flag("--trace", options.trace,
               "Print each launch: its entry, grid, block and shared memory");
  app.add_flag_callback(
      "--profile", [&] { inspection.profile = std::make_shared<Profile>(); },
      "Run on the CPU, and print each line's instructions, bank conflicts and global traffic");
}

void add_kernel(CLI::App& app, KernelOptions& options, bool is_required) {
  using kernels::GemmVariant;
  using kernels::TileSize;
  app.add_option("kernel", options.kernel, "One of those that 'ptxgen list' names")
      ->required(is_required);
  const Choices<const char*> sizes = {
      {"m", "The products: rows of A and C, or tokens"},
      {"n", "The products: columns of B and C, or features"},
      {"k", "The products: the summed dimension"},
      {"batch", "gemm, attention: independent problems (default: 1); grouped-gemm: groups"},
      {"seq", "attention: queries; rope, embedding: tokens"},
      {"seq-kv", "attention: keys (default: --seq)"},
      {"head-dim", "attention: a multiple of 8, up to 256; rope: even"},
      {"value-dim", "attention: the head dimension of V (default: --head-dim)"},
      {"heads", "attention, rope: query heads (default: 1)"},
      {"kv-heads", "attention: key-value heads (default: --heads)"},
      {"rows", "The other kernels: rows"},
      {"cols", "The other kernels: the length of a row"}};
  for (const auto& size : sizes) {
    add_count<s64>(
        app, "--" + size.first,
        [&options, name = size.first](s64 count) { options.sizes[name] = count; }, size.second);
  }
  add_choice<Type>(
      app, "--dtype", options.dtype, {{"f32", Type::F32}, {"f16", Type::F16}, {"bf16", Type::BF16}},
      "The element type (default: f32, or the widest of the files'); sums are always f32");
  add_choice<GemmVariant>(app, "--variant", options.variant,
                          {{"auto", GemmVariant::Auto},
                           {"tiled", GemmVariant::Tiled},
                           {"tensor-core", GemmVariant::TensorCore}},
                          "gemm: which design (default: auto)");
  add_choice<TileSize>(
      app, "--tile", options.tile,
      {{"small", TileSize::Small}, {"medium", TileSize::Medium}, {"large", TileSize::Large}},
      "gemm: the tile size (default: from the shape)");
  app.add_option("--tiling", options.tiling,
                 "The products, attention: the tiles and the schedule; a wrong name lists them")
      ->type_name("NAME");
  app.add_option(
         "--format", options.format,
         "linear, embedding: one of GGUF's, such as q4_k; scaled-gemm: e4m3 (default) or e5m2")
      ->type_name("NAME");
  add_choice<std::string>(app, "--scaling", options.scaling,
                          {{"tensor", "tensor"}, {"rows", "rows"}, {"blocks", "blocks"}},
                          "scaled-gemm: what has a scale (default: tensor)");
  app.add_flag("--trans-a", options.trans_a, "gemm: A is stored K x M");
  app.add_flag("--trans-b", options.trans_b, "gemm, grouped-gemm: B is stored N x K");
  for_each_op(options, [&]<class Op>(Op, typename Op::Options&, const char*) {
    ops::declared::for_each_option<Op>(
        [&](const auto& option) { add_flag_for(app, options, option); });
  });

  const auto all = app.get_options();
  const auto first = std::find(all.begin(), all.end(), app.get_option("--m"));
  app.parse_complete_callback([&options, own = std::vector<const CLI::Option*>(first, all.end())] {
    for (const CLI::Option* option : own) {
      if (option->count() != 0 && option->get_name() != "--dtype")
        options.given.push_back(option->get_name());
    }
  });
}

void add_emit(CLI::App& app, Options& options) {
  add_kernel(app, options.kernel, true);
  add_arch(app, options, "The target (default: sm_80)");
  add_processors(app, options,
                 "The multiprocessors to pick a tiling and a grid for (default: 132)");
  app.add_option("-o,--output", options.output, "Where to write the PTX (default: standard output)")
      ->type_name("FILE.ptx");
}

void add_run(CLI::App& app, Options& options) {
  add_kernel(app, options.kernel, true);
  app.add_option("files", options.files,
                 "The inputs; without them, give the shape and get random data")
      ->type_name("IN.npy");
  app.add_option("-o,--output", options.output, "Where to write the result")->type_name("OUT.npy");
  app.add_flag("--check", options.check, "Compare with a float64 reference, and exit 1 if too far");
  add_device(app, options);
  add_inspection(app, options, true);
  add_card(app, options);
}

void add_exec(CLI::App& app, Options& options) {
  app.add_option("file", options.files, "The module")
      ->required()
      ->expected(1)
      ->allow_extra_args(false)
      ->type_name("FILE.ptx");
  app.add_option("--entry", options.entry, "Needed only among several")->type_name("NAME");
  app.add_option("--grid", options.grid, "Blocks, also with clusters")
      ->required()
      ->type_name("X[,Y[,Z]]");
  app.add_option("--block", options.block, "Threads in a block")
      ->required()
      ->type_name("X[,Y[,Z]]");
  app.add_option("--cluster", options.cluster, "Blocks in a cluster")->type_name("X[,Y[,Z]]");
  add_count<std::size_t>(
      app, "--shared", [&options](std::size_t bytes) { options.shared_bytes = bytes; },
      "Bytes of dynamic shared memory");
  const auto repeatable = [&](const char* name, std::vector<std::string>& values, const char* value,
                              const char* help) {
    app.add_option(name, values, help)->allow_extra_args(false)->type_name(value);
  };
  repeatable("--buffer", options.buffers, "NAME=IN.npy",
             "Make a device buffer of a file's elements");
  repeatable("--save", options.saves, "NAME=OUT.npy", "Write a buffer out after the launch");
  repeatable("--arg", options.arguments, "VALUE", "One for each parameter, in order");
  add_choice<Checks>(app, "--validate", options.device_options.checks,
                     {{"none", Checks::None}, {"cheap", Checks::Cheap}, {"all", Checks::All}},
                     "Which of ptx-lint's rules can refuse the module (default: cheap)");
  add_device(app, options);
  add_inspection(app, options, true);
}

void add_emulate(CLI::App& app, Options& options) {
  add_inspection(app, options, false);
  add_arch(app, options, "The GPU to stand in for (default: sm_90)");
  add_processors(app, options, "Its multiprocessors (default: one for each host thread)");
  add_count<u8>(
      app, "--gpus", [&options](u8 count) { options.gpus = count; }, "How many (default: 1)");
  add_choice<std::string>(app, "--schedule", options.schedule,
                          {{"early", "early"}, {"late", "late"}},
                          "Do queued work at once (the default), or only when it is waited for, to "
                          "show a missing wait");
  add_threads(app, options);
}

void add_selftest(CLI::App& app, Options& options) {
  add_device(app, options);
  add_inspection(app, options, false);
  add_card(app, options);
  app.add_option("--filter", options.filter, "Only the cases whose names contain this")
      ->type_name("TEXT");
  app.add_option("--timeout", options.timeout_seconds,
                 "For each case (default: 60); 0 runs all in this process, unguarded")
      ->check(CLI::Range(0.0, 1e6))
      ->type_name("SECONDS");
  app.add_option("--dump", options.dump_folder, "Also write each case's PTX to a folder")
      ->type_name("FOLDER");
}

void add_bench(CLI::App& app, Options& options) {
  add_kernel(app, options.kernel, false);
  add_device(app, options);
  add_card(app, options);
  app.add_flag("--json", options.json, "Print one JSON object instead of a table");
}

void add_tune(CLI::App& app, Options& options) {
  add_kernel(app, options.kernel, true);
  for (const char* choice : {"--variant", "--tile", "--tiling"})
    app.get_option(choice)->description("Refused here, since every tiling is tried");
  app.add_flag("--list", options.list, "Only print the tuning file's line for each tiling");
  add_device(app, options);
  add_card(app, options);
}

struct Subcommand {
  const char* name;
  const char* summary;
  Command command;
  void (*add_options)(CLI::App&, Options&);
  const char* examples;
};

constexpr Subcommand kSubcommands[] = {
    {"list", "Name the kernels", list_kernels, nullptr, "  ptxgen list"},
    {"devices", "Name the devices", list_devices, nullptr, "  ptxgen devices"},
    {"emit", "Print a kernel's PTX", emit, add_emit,
     "  ptxgen emit gemm --m 4096 --n 4096 --k 4096 --dtype bf16 --arch sm_90 -o gemm.ptx\n"
     "  ptxgen emit attention --seq 4096 --head-dim 128 --heads 32 --causal --dtype f16"},
    {"run", "Generate, compile and launch a kernel on NumPy files", run, add_run,
     "  ptxgen run gemm a.npy b.npy -o c.npy --dtype bf16\n"
     "  ptxgen run gemm x.npy w.npy bias.npy -o y.npy --trans-b --activation relu\n"
     "  ptxgen run attention q.npy k.npy v.npy -o o.npy --causal\n"
     "  ptxgen run layernorm --rows 333 --cols 4099 --check --sanitize\n"
     "  ptxgen run softmax --rows 64 --cols 1000 --profile\n"
     "  ptxgen run gemm --m 8 --n 768 --k 3072 --dtype f16 --arch sm_90a --processors 132 --trace"},
    {"exec", "Launch any PTX", exec, add_exec,
     "  ptxgen exec scale.ptx --grid 4 --block 256 --buffer x=x.npy --save x=y.npy \\\n"
     "      --arg @x --arg u32:1000 --arg f32:0.5\n\n"
     "Values of --arg:\n"
     "  @NAME, @NAME+BYTES    a pointer into a buffer\n"
     "  null                  a null pointer\n"
     "  s32:-1, f32:0.5, 7    a scalar; a bare number takes the parameter's type\n"
     "  hex:0a00ff            the bytes of a struct\n"
     "  tmap:NAME,type=bf16,dims=256x128,box=64x128,swizzle=128\n"
     "                        a tensor map over a buffer, innermost dimension first"},
    {"emulate", "Run the program after --, with the interpreter as its CUDA driver", emulate,
     add_emulate,
     "  ptxgen emulate -- ./app input.bin\n"
     "  ptxgen emulate --sanitize --schedule late --arch sm_80 -- python -m pytest\n\n"
     "The program must use the Driver API and load PTX: cubins and the CUDA runtime API do not "
     "run.\n"
     "The exit status is 1 if a kernel faulted, and otherwise the program's."},
    {"selftest", "Check every kernel variant against a float64 reference", selftest, add_selftest,
     "  ptxgen selftest\n  ptxgen selftest --device cpu --arch sm_75 --filter tensor-core"},
    {"bench", "Time kernels beside cuBLAS, OpenBLAS or a plain copy", bench, add_bench,
     "  ptxgen bench\n  ptxgen bench gemm --m 1024 --n 1024 --k 1024 --dtype bf16 --threads 1 "
     "--json"},
    {"tune", "Time a kernel's tilings, and remember the fastest", tune, add_tune,
     "  ptxgen tune gemm --m 4096 --n 11008 --k 4096 --dtype bf16 --trans-b\n"
     "  ptxgen tune attention --seq 4096 --head-dim 128 --heads 32 --causal --dtype f16\n\n"
     "run, bench and the ops then use the winner for like shapes on that device. It is kept in\n"
     "~/.cache/ptxgen/tuning.tsv, or in the file that PTXGEN_TUNING_FILE names."},
};

}  // namespace

std::string emit_text(std::vector<std::string> words) {
  Options options;
  CLI::App app;
  add_emit(app, options);
  std::reverse(words.begin(), words.end());  // as CLI11 takes them
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return app.help();
  } catch (const CLI::ParseError& error) {
    throw ArgumentError(error.what());
  }
  return emit_text(options);
}

Command parse_command_line(int argc, const char* const* argv, Options& options) {
  const std::string version = "ptxgen " PTXGEN_VERSION;
  CLI::App app("Generates PTX kernels, and runs PTX on a GPU or on the CPU.", "ptxgen");
  app.set_version_flag("--version", version);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return fmt::format("ptxgen: error: {}\nRun with --help for the options.\n", error.what());
  });
  Command chosen = nullptr;
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App& sub = *app.add_subcommand(subcommand.name, subcommand.summary);
    sub.set_version_flag("--version", version);
    sub.footer([&subcommand] { return fmt::format("Examples:\n{}", subcommand.examples); });
    if (subcommand.add_options != nullptr) subcommand.add_options(sub, options);
    sub.final_callback([&] { chosen = subcommand.command; });
  }
  app.footer(
      "Examples:\n  ptxgen run gemm a.npy b.npy -o c.npy\n  ptxgen emit --help\n\n"
      "Exit status: 0 fine, 1 the kernel or PTX is at fault, 2 the call is at fault.");

  // CLI11 would interpret some of another program's arguments, such as [a,b].
  if (argc > 1 && std::string_view(argv[1]) == "emulate") {
    const auto* const dashes = std::find(argv, argv + argc, std::string_view("--"));
    if (dashes != argv + argc) options.command.assign(dashes + 1, argv + argc);
    argc = static_cast<int>(dashes - argv);
  }
  try {
    app.parse(argc, argv);
    if (chosen != nullptr) return chosen;
    fmt::print(stderr, "{}", app.help());
  } catch (const CLI::ParseError& error) {
    if (app.exit(error) == 0) return [](const Options&) { return Status::Fine; };
  }
  return [](const Options&) { return Status::CallAtFault; };
}

}  // namespace ptxgen::tools
