#include <fmt/format.h>

#include <map>

#include "sources.hpp"

namespace ptxgen::python {
namespace {

/// The interpreter's threads call this, so that a kernel's printf follows `sys.stdout`.
void print(std::string_view text) {
  with_gil([&] {
    try {
      nb::module_::import_("builtins").attr("print")(to_python(text), "end"_a = "");
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("a kernel's printf");
    }
  });
}

/// Runs the handlers of any signals, so that Ctrl-C ends a kernel.
void check_signals() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

Device open(std::string_view name, DeviceOptions options = {}) {
  options.print = print;
  options.check_interrupt = check_signals;
  const WithoutGil released;
  return Device::open(name, options);
}

void construct(Device* self, std::string_view name, std::optional<std::string_view> arch,
               int threads, int processors, bool sanitize, bool worst_error, u64 seed,
               bool profile) {
  new (self)
      Device(open(name, {.threads = threads,
                         .target = arch ? std::optional(target_named(*arch)) : std::nullopt,
                         .inspection = {.sanitize = sanitize,
                                        .seed = seed,
                                        .profile = profile ? std::make_shared<Profile>() : nullptr,
                                        .worst_error = worst_error},
                         .processors = processors}));
}

nb::list profile_of(const Device& device) {
  const std::shared_ptr<Profile>& profile = device.options().inspection.profile;
  if (!profile) throw ArgumentError("only a Device(profile=True) has a profile");
  const nb::object record = nb::module_::import_("ptxgen._records").attr("ProfileLine");
  nb::list lines;
  for (const KernelProfile& kernel : profile->kernels()) {
    for (const auto& [place, counts] : kernel.lines) {
      const Location source =
          python_source(place).value_or(Location{place.source.value_or(Position())});
      lines.append(record(kernel.entry, place.line, to_python(place.text), counts.instructions,
                          counts.divergent_branches, counts.bank_conflicts,
                          counts.global_bytes_moved, counts.global_bytes_used,
                          to_python(source.file), source.line, to_python(source.text)));
    }
  }
  return lines;
}

std::vector<Device> all_devices() {
  std::vector<Device> all;
  const int gpus = Device::count() - 1;
  for (int id = 0; id <= gpus; ++id) all.insert(all.end(), plain_device(id < gpus ? id : -1));
  return all;
}

}  // namespace

Target target_named(std::string_view name) {
  std::string names;
  for (const Target& target : Target::all()) {
    if (target.name() == name) return target;
    names.append(names.empty() ? "" : ", ").append(target.name());
  }
  throw ArgumentError(fmt::format("arch must be one of {}, not '{}'", names, name));
}

const Device& plain_device(int id) {
  // The GIL guards it.
  static auto& opened = *new std::map<int, Device>;
  if (const auto found = opened.find(id); found != opened.end()) return found->second;
  Device device = open(id < 0 ? "cpu" : fmt::format("cuda:{}", id));
  return opened.try_emplace(id, std::move(device)).first->second;
}

nb::object as_device(nb::handle name) {
  return nb::module_::import_("ptxgen._devices").attr("as_device")(name);
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", nb::is_final(),
                     "A GPU, or the CPU running the same PTX on an interpreter.")
      .def("__init__", construct, "name"_a = "auto", nb::kw_only(), "arch"_a = nb::none(),
           "threads"_a = 0, "processors"_a = 0, "sanitize"_a = false, "worst_error"_a = false,
           "seed"_a = 0, "profile"_a = false,
           "Opens 'cpu', 'cuda', 'cuda:N' or 'auto', which prefers a GPU.\n\n"
           "`arch` is the target that ops generate PTX for. `threads` are the interpreter's, and 0 "
           "takes all cores. With `processors`, it picks kernels as a GPU with that many "
           "multiprocessors would. `sanitize` has it stop at a race or a read of unwritten memory. "
           "`worst_error` and `seed` are as in Program.launch. With `profile`, it counts what each "
           "line does.")
      .def_prop_ro("label", &Device::label, "'cpu' or 'cuda:N'.")
      .def_prop_ro("name", &Device::name, "The product's name.")
      .def_prop_ro("arch", [](const Device& device) { return device.target().name(); })
      .def_prop_ro("processors", &Device::processors, "The count of multiprocessors.")
      .def_prop_ro("bandwidth", &Device::bandwidth,
                   "The peak of a GPU's memory, in bytes a second.")
      .def_prop_ro("is_gpu", &Device::is_gpu)
      .def_prop_ro("fallback_reason", &Device::fallback_reason,
                   "Why 'auto' gave the CPU, if it did.")
      .def("synchronize", &Device::synchronize, nb::call_guard<WithoutGil>(),
           "Waits for all of its streams.")
      .def(
          "capture",
          [](nb::handle self) { return nb::module_::import_("ptxgen._core").attr("Graph")(self); },
          "A Graph, which in a `with` block records this thread's ops instead of running them.")
      .def("profile", profile_of, "What each line of PTX has done, over the launches so far.")
      .def("trim_pool", &Device::trim_pool, nb::call_guard<WithoutGil>(),
           "Waits, and gives the memory that tensors and ops have freed back to the driver.")
      .def(
          "__eq__", [](const Device& one, const Device& other) { return one == other; },
          nb::is_operator())
      .def("__hash__", [](const Device& device) { return device.id() + 1; })
      .def("__repr__", [](const Device& device) {
        return fmt::format("ptxgen.Device('{}', arch='{}')", device.label(),
                           device.target().name());
      });
  module.def("devices", all_devices, "Opens every GPU, and then the CPU.");
}

}  // namespace ptxgen::python
