// Emitting PTX, and linting, loading and launching any. python/ptxgen/_ptx.py reads the text.
#include <fmt/format.h>

#include <map>

#include "arguments.hpp"
#include "cli/commands.hpp"
#include "ir/written_parameters.hpp"

namespace ptxgen::python {
namespace {

/// `ptxgen.Program`: a module, compiled for one device or for each that it meets.
class Loaded {
 public:
  Loaded(Module module, std::optional<Device> device)
      : module_(std::move(module)), device_(std::move(device)) {
    if (device_) program_on(*device_);
  }

  std::vector<std::string> entries() const {
    std::vector<std::string> names;
    names.reserve(module_.entries().size());
    for (const Entry& entry : module_.entries()) names.push_back(entry.name);
    return names;
  }

  void launch(const nb::args& values, nb::handle grid, nb::handle block, nb::handle cluster,
              std::size_t shared_bytes, std::string_view entry_name, std::optional<u64> stream,
              bool sanitize, u64 seed, std::vector<std::string> disabled, u64 max_steps,
              bool worst_error) {
    const Entry& entry = module_.entry(entry_name);
    if (block.is_none() && !entry.required_block)
      throw ArgumentError(fmt::format("{} has no .reqntid, so give a block", entry.name));
    if (values.size() != entry.parameters.size()) {
      throw ArgumentError(fmt::format("{} has {} parameters, and was given {} arguments",
                                      entry.name, entry.parameters.size(), values.size()));
    }
    Launch launch{entry.name, extent_of("grid", grid),
                  block.is_none() ? *entry.required_block : extent_of("block", block),
                  extent_of("cluster", cluster), shared_bytes};
    Operands operands(entry.name, device_ ? &*device_ : nullptr);
    ArgumentReader reader(operands,
                          [&](std::size_t position) { return is_written(entry, position); });
    launch.arguments.reserve(values.size());
    for (const nb::handle value : values)
      launch.arguments.push_back(reader.read(entry, launch.arguments.size(), value));

    Inspection inspection{sanitize, seed, max_steps, nullptr, std::move(disabled), worst_error};
    const Device device = operands.device() != nullptr ? *operands.device()
                          : inspection.is_on()         ? plain_device(-1)
                                               : nb::cast<Device>(as_device(nb::str("auto")));
    const Inspection& of_device = device.options().inspection;
    inspection.sanitize |= of_device.sanitize;
    inspection.worst_error |= of_device.worst_error;
    if (seed == 0) inspection.seed = of_device.seed;
    const Program& program = program_on(device);
    const RunOptions options{
        .stream = stream ? device.wrap_stream(pointer_to(*stream)) : operands.stream(),
        .inspection = std::move(inspection)};
    operands.run([&] { program.run(launch, options); });
  }

 private:
  bool is_written(const Entry& entry, std::size_t position) {
    std::vector<bool>& known = written_[&entry];
    if (known.empty()) known = ir::written_parameters(module_, entry);
    return known[position];
  }

  const Program& program_on(const Device& device) {
    if (const auto found = programs_.find(device.id()); found != programs_.end())
      return found->second;
    Program program = without_gil([&] { return device.load(module_); });
    return programs_.try_emplace(device.id(), std::move(program)).first->second;
  }

  Module module_;
  std::optional<Device> device_;
  // The GIL guards these.
  std::map<int, Program> programs_;  ///< by Device::id()
  std::map<const Entry*, std::vector<bool>> written_;
};

Loaded load(const nb::bytes& text, const std::string& name, std::optional<Device> device) {
  std::string copied(text.c_str(), text.size());
  Module module = without_gil([&] { return Module::parse(std::move(copied), name); });
  return {std::move(module), std::move(device)};
}

nb::list lint(const nb::bytes& text, const std::string& name, const nb::dict& blocks,
              std::optional<std::size_t> shared_bytes, std::vector<std::string> disabled) {
  ValidateOptions options{.shared_bytes = shared_bytes, .disabled = std::move(disabled)};
  for (const auto& [entry, block] : blocks)
    options.blocks.emplace(nb::str(entry).c_str(), extent_of("block", block));
  const std::string_view view(text.c_str(), text.size());
  return to_python(without_gil([&] { return validate(view, name, options); }));
}

}  // namespace

Dim3 extent_of(std::string_view name, nb::handle value) {
  if (u32 size = 0; nb::try_cast(value, size)) return {size};
  std::vector<u32> sizes;
  if (!nb::try_cast(value, sizes) || sizes.empty() || sizes.size() > 3) {
    throw ArgumentError(fmt::format("{} must be one to three whole numbers, not {}", name,
                                    nb::repr(value).c_str()));
  }
  sizes.resize(3, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

void bind_ptx(nb::module_& module) {
  nb::class_<Loaded>(module, "Program", nb::is_final(), "A module that `load` has parsed.")
      .def_prop_ro("entries", &Loaded::entries)
      .def("launch", &Loaded::launch, "arguments"_a, "grid"_a, "block"_a = nb::none(),
           "cluster"_a = 1, "shared"_a = 0, "entry"_a = "", "stream"_a = nb::none(),
           "sanitize"_a = false, "seed"_a = 0, "disable"_a = nb::tuple(), "max_steps"_a = 0,
           "worst_error"_a = false,
           "Launches an entry with one argument for each of its parameters: an array, None, a "
           "number, bytes or a TensorMap.\n\n"
           "`grid` counts blocks, `block` is the .reqntid unless given, and `shared` is dynamic "
           "shared memory. `stream` is a CUstream, in place of the arrays' current one. On the "
           "CPU, `sanitize` raises KernelFault at a race or a missing wait, "
           "in an order of warps that `seed` decides and without the rules in `disable`; "
           "`max_steps` ends a warp that loops for longer. `worst_error` gives approximate "
           "instructions the largest error that PTX allows, on a side that `seed` decides.");
  module.def("emit", nb::overload_cast<std::vector<std::string>>(tools::emit_text), "words"_a,
             nb::call_guard<WithoutGil>());
  module.def("load", load, "text"_a, "name"_a, "device"_a.none());
  module.def("lint", lint, "text"_a, "name"_a, "blocks"_a, "shared"_a.none(), "disable"_a);
  module.def(
      "shared_bytes_limit",
      [](int capability) { return Target{capability}.shared_bytes_per_block(); }, "capability"_a);
}

}  // namespace ptxgen::python
