// `kernel[grid](...)`: checks the arguments, finds or traces the code for them, and launches it.
#include <map>
#include <ptxgen/detail/strides.hpp>

#include "dsl/guards.hpp"
#include "dsl/kernel_function.hpp"
#include "dsl/recent_launches.hpp"
#include "dsl/values.hpp"
#include "ir/written_parameters.hpp"
#include "operands.hpp"

namespace ptxgen::python {
namespace {

using Kind = KernelParameter::Kind;

/// Of each kernel. The one that has waited longest makes room.
constexpr std::size_t kMostVariants = 256;

/// One text of PTX. Traces that come to the same text share it.
struct Code {
  Module module;
  std::vector<bool> is_written;  ///< by parameter
  bool is_linted = false;
  std::map<int, Program> programs{};  ///< by Device::id()
};

struct Variant {
  Specialisation specialisation;
  Guards guards;
  Kernel kernel;
  std::shared_ptr<Code> code;
};

void require_distinct_elements(std::string_view kernel, std::string_view name,
                               const Tensor& array) {
  if (array.is_contiguous()) return;
  std::vector<std::pair<u64, u64>> axes;
  axes.reserve(array.shape().size());
  for (int axis = 0; axis < array.rank(); ++axis)
    axes.emplace_back(array.stride(axis), array.size(axis));
  if (array.count() != 0 && detail::may_overlap_itself(std::move(axes)))
    throw ShapeError(fmt::format("{}: {} is written, and has strides with which it overlaps itself",
                                 kernel, name));
}

/// A plan tells its arrays apart by their addresses, and from null.
bool are_distinct(std::vector<u64> addresses) {
  addresses.push_back(0);
  std::sort(addresses.begin(), addresses.end());
  return std::adjacent_find(addresses.begin(), addresses.end()) == addresses.end();
}

/// The GIL guards it.
class Launcher {
 public:
  Launcher(nb::object function, std::string name, const nb::list& parameters,
           std::size_t positional, nb::handle block, int cluster,
           std::optional<std::string_view> arch, std::vector<std::string> disabled)
      : function_{std::move(function), std::move(name),           {},
                  positional,          extent_of("block", block), cluster},
        target_(arch ? std::optional(target_named(*arch)) : std::nullopt),
        disabled_(std::move(disabled)) {
    for (const nb::handle each : parameters) {
      const nb::object type = each[2];
      function_.parameters.push_back({nb::cast<std::string>(each[0]),
                                      static_cast<Kind>(nb::cast<int>(each[1])),
                                      type.is_none() ? std::nullopt : std::optional(type_in(type)),
                                      nb::len(each) > 3 ? nb::object(each[3]) : nb::object()});
    }
  }

  void launch(nb::handle grid, const nb::args& positional, nb::handle device,
              const nb::kwargs& keywords) {
    if (Tracing::current_id() != 0)
      fail("a kernel cannot be launched from another; to share code, call a plain Python function");
    const Dim3 blocks = extent_of("the grid", grid);
    Operands operands(function_.name, device);
    const std::vector<nb::handle> objects = function_.bind(positional, keywords);
    std::vector<u64> addresses;
    LaunchKey key = key_of(operands, objects, addresses);
    const nb::object usual =
        operands.device() != nullptr ? nb::object() : as_device(nb::str("auto"));
    const Device& on = usual.is_valid() ? nb::cast<const Device&>(usual) : *operands.device();
    const Target target = target_.value_or(on.target());
    key.words.insert(key.words.end(),
                     {blocks.x, blocks.y, blocks.z, static_cast<u64>(on.id()),
                      static_cast<u64>(target.sm), static_cast<u64>(target.reach)});

    std::unique_ptr<ReadyLaunch> ready = recent_.take(key);
    const bool can_repeat = ready || are_distinct(addresses);
    if (ready) {
      ready->plan.retarget(addresses);
    } else {
      Given given = read(operands, objects, {target, {}, key.constants});
      if (blocks.volume() == 0) return;
      ready = prepare(std::move(given), on, blocks, std::move(key), addresses);
    }
    for (const std::size_t place : ready->written) operands.note_written(objects[place]);
    const std::optional<Stream> stream = operands.stream();
    operands.run([&] {
      ready->plan.run(on, stream ? *stream : on.default_stream(), on.options().inspection);
    });
    if (can_repeat) recent_.keep(std::move(ready));
  }

  std::string ptx(std::optional<std::string_view> arch, const nb::kwargs& examples) const {
    return trace_for(arch, examples).ptx();
  }

  nb::list lint(std::optional<std::string_view> arch, const nb::kwargs& examples) const {
    return findings_in(trace_for(arch, examples).module(), std::nullopt);
  }

 private:
  struct Array {
    Tensor tensor;
    std::size_t parameter;
    std::size_t position;  ///< among the arguments
  };
  struct Given {
    Specialisation specialisation;
    Arguments arguments;
    std::vector<Array> arrays;
  };

  [[noreturn]] void refuse(const KernelParameter& parameter, std::string_view reason) const {
    throw ArgumentError(fmt::format("{}: {} {}", function_.name, parameter.name, reason));
  }

  Number number_for(const KernelParameter& parameter, nb::handle object) const {
    if (const std::optional<Number> number = number_in(object)) return *number;
    refuse(parameter, fmt::format("must be a number, not {}", kind_of(object)));
  }

  Number scalar(const KernelParameter& parameter, nb::handle object) const {
    const Number number = number_for(parameter, object);
    if (is_float(parameter.type.value()) && number.type != Type::F64)
      return {Type::F64, bits_of(nb::cast<f64>(nb::float_(object)))};
    return {number.type == Type::Pred ? Type::U32 : number.type, number.bits};
  }

  void require_no_array(const KernelParameter& parameter, nb::handle object) const {
    if (Operands::is_array(object))
      refuse(parameter, "is given an array; annotate it as dsl.Buffer[...] or dsl.View[...]");
  }

  LaunchKey key_of(Operands& operands, const std::vector<nb::handle>& objects,
                   std::vector<u64>& addresses) const {
    LaunchKey key;
    key.words.reserve(8 * (objects.size() + 1));
    addresses.reserve(objects.size());
    for (std::size_t i = 0; i < objects.size(); ++i) {
      const KernelParameter& parameter = function_.parameters[i];
      if (!objects[i].is_valid()) refuse(parameter, "is missing");
      if (parameter.kind == Kind::Scalar) {
        const Number number = number_for(parameter, objects[i]);
        key.words.push_back(static_cast<u64>(number.type));
        key.words.push_back(number.bits);
      } else if (parameter.kind == Kind::Constant) {
        key.constants.push_back(nb::borrow(objects[i]));
      } else {
        addresses.push_back(operands.glance(parameter.name, objects[i], key.words));
      }
    }
    return key;
  }

  Given read(Operands& operands, const std::vector<nb::handle>& objects,
             Specialisation specialisation) const {
    Given given{std::move(specialisation), {}, {}};
    for (std::size_t i = 0; i < objects.size(); ++i) {
      const KernelParameter& parameter = function_.parameters[i];
      if (parameter.kind == Kind::Scalar) {
        given.arguments.emplace_back(scalar(parameter, objects[i]));
      } else if (parameter.kind == Kind::Constant) {
        require_no_array(parameter, objects[i]);
      } else {
        const Tensor tensor = operands.numbers(parameter.name, objects[i], Operands::Use::Pointer);
        given.arrays.push_back({tensor, i, given.arguments.size()});
        given.specialisation.arrays.emplace_back(ArrayForm::of(function_.name, parameter, tensor))
            .append(given.arguments, tensor);
      }
    }
    return given;
  }

  /// Without an example, a view is taken to be an aligned matrix.
  Kernel trace_for(std::optional<std::string_view> arch, const nb::kwargs& examples) const {
    Specialisation specialisation{arch ? target_named(*arch) : target_.value_or(Target{80})};
    Operands operands(function_.name);
    const std::vector<nb::handle> objects = function_.bind(nb::args(), examples);
    for (std::size_t i = 0; i < objects.size(); ++i) {
      const KernelParameter& parameter = function_.parameters[i];
      if (parameter.kind == Kind::Scalar) continue;
      if (!objects[i].is_valid() && !parameter.type)
        refuse(parameter, fmt::format("decides the code, so give it as {}=...", parameter.name));
      if (parameter.kind == Kind::Constant) {
        require_no_array(parameter, objects[i]);
        specialisation.constants.push_back(nb::borrow(objects[i]));
      } else if (objects[i].is_valid()) {
        const Tensor example = operands.numbers(parameter.name, objects[i], Operands::Use::Pointer);
        specialisation.arrays.push_back(ArrayForm::of(function_.name, parameter, example));
      } else {
        specialisation.arrays.push_back({parameter.type.value(), 2, 16, true});
      }
    }
    return function_.trace(specialisation);
  }

  /// Python may run in here, and so may another thread's launch.
  std::shared_ptr<Variant> variant_for(Specialisation wanted) {
    const auto is_wanted = [&](const auto& variant) { return variant->specialisation == wanted; };
    std::shared_ptr<Variant> known;
    if (const auto found = std::find_if(variants_.begin(), variants_.end(), is_wanted);
        found != variants_.end()) {
      std::rotate(variants_.begin(), found, found + 1);
      known = variants_.front();
      if (known->guards.hold()) return known;
    }
    Kernel kernel = function_.trace(wanted);
    Guards guards(function_.function, wanted.constants);
    std::shared_ptr<Code> code = code_for(kernel);
    auto made = std::make_shared<Variant>(
        Variant{std::move(wanted), std::move(guards), std::move(kernel), std::move(code)});
    std::erase(variants_, known);
    variants_.insert(variants_.begin(), made);
    if (variants_.size() > kMostVariants) {
      known = std::move(variants_.back());
      variants_.pop_back();
    }
    return made;
  }

  std::shared_ptr<Code> code_for(const Kernel& kernel) {
    const auto found = std::find_if(codes_.begin(), codes_.end(), [&](const auto& code) {
      return code->module.text() == kernel.ptx();
    });
    if (found != codes_.end()) return *found;
    if (codes_.size() == kMostVariants) codes_.erase(codes_.begin());
    const Module& module = kernel.module();
    return codes_.emplace_back(
        std::make_shared<Code>(Code{module, ir::written_parameters(module, module.entry())}));
  }

  std::unique_ptr<ReadyLaunch> prepare(Given given, const Device& device, Dim3 grid, LaunchKey key,
                                       std::span<const u64> addresses) {
    const std::shared_ptr<Variant> variant = variant_for(std::move(given.specialisation));
    Plan plan = variant->kernel.plan(std::move(given.arguments));
    Launch& launch = plan.launches.front();
    launch.grid = grid;
    std::vector<std::size_t> written;
    for (const Array& array : given.arrays) {
      if (!is_written(array, launch, *variant->code)) continue;
      require_distinct_elements(function_.name, function_.parameters[array.parameter].name,
                                array.tensor);
      written.push_back(array.parameter);
    }
    PreparedPlan prepared(program_on(device, *variant->code, launch), plan, addresses);
    return std::make_unique<ReadyLaunch>(ReadyLaunch{
        std::move(key), {variant, &variant->guards}, std::move(prepared), std::move(written)});
  }

  /// The parameters that the function added come last, and a tensor map among them may store.
  static bool is_written(const Array& array, const Launch& launch, const Code& code) {
    if (code.is_written[array.position]) return true;
    for (std::size_t i = array.position; i < launch.arguments.size(); ++i) {
      const auto* map = std::get_if<TensorMap>(&launch.arguments[i].value);
      if (map != nullptr && code.is_written[i] && map->data.address == array.tensor.span().address)
        return true;
    }
    return false;
  }

  nb::list findings_in(const Module& module, std::optional<std::size_t> shared_bytes) const {
    const ValidateOptions options{.shared_bytes = shared_bytes, .disabled = disabled_};
    return to_python(without_gil([&] { return validate(module, options); }));
  }

  const Program& program_on(const Device& device, Code& code, const Launch& launch) const {
    if (const auto found = code.programs.find(device.id()); found != code.programs.end())
      return found->second;
    if (!code.is_linted) {
      nb::module_::import_("ptxgen._kernels")
          .attr("report")(findings_in(code.module, launch.shared_bytes));
      code.is_linted = true;
    }
    Program program = without_gil([&] { return device.load(code.module); });
    return code.programs.try_emplace(device.id(), std::move(program)).first->second;
  }

  KernelFunction function_;
  std::optional<Target> target_;
  std::vector<std::string> disabled_;
  std::vector<std::shared_ptr<Variant>> variants_;  ///< the last used first
  std::vector<std::shared_ptr<Code>> codes_;
  RecentLaunches recent_;
};

}  // namespace

void bind_launcher(nb::module_& module) {
  nb::class_<Launcher>(module, "Launcher", nb::is_final(), "What a `dsl.Kernel` is made of.")
      .def(nb::init<nb::object, std::string, nb::list, std::size_t, nb::handle, int,
                    std::optional<std::string_view>, std::vector<std::string>>(),
           "function"_a, "name"_a, "parameters"_a, "positional"_a, "block"_a, "cluster"_a,
           "arch"_a.none(), "disable"_a)
      .def("launch", &Launcher::launch, "_grid"_a, "positional"_a, "device"_a = nb::none(),
           "keywords"_a)
      .def("ptx", &Launcher::ptx, "_arch"_a.none(), "examples"_a)
      .def("lint", &Launcher::lint, "_arch"_a.none(), "examples"_a);
}

}  // namespace ptxgen::python
