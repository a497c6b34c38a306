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
  RecentLaunches recent{};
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

/// The GIL guards it.
class Launcher {
 public:
  Launcher(nb::object function, std::string name, const nb::list& parameters, nb::handle block,
           int cluster, std::optional<std::string_view> arch, std::vector<std::string> disabled)
      : function_{std::move(function), std::move(name), {}, extent_of("block", block), cluster},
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
    Given given = read(operands, function_.bind(positional, keywords));
    const nb::object usual =
        operands.device() != nullptr ? nb::object() : as_device(nb::str("auto"));
    const Device& on = usual.is_valid() ? nb::cast<const Device&>(usual) : *operands.device();
    given.specialisation.target = target_.value_or(on.target());
    const std::shared_ptr<Variant> variant = variant_for(std::move(given.specialisation));
    if (blocks.volume() == 0) return;

    const RecentLaunches::Key key(on.id(), blocks, given.arguments);
    std::unique_ptr<RecentLaunches::Entry> ready = variant->recent.take(key);
    const bool can_keep = ready || RecentLaunches::can_keep(key.addresses);
    if (!ready) ready = prepare(*variant, on, blocks, given, key);
    for (std::size_t i = 0; i < given.arrays.size(); ++i) {
      if (ready->is_written[i]) operands.note_written(given.arrays[i].object);
    }
    const std::optional<Stream> stream = operands.stream();
    operands.run([&] {
      ready->plan.run(on, stream ? *stream : on.default_stream(), on.options().inspection);
    });
    if (can_keep) variant->recent.keep(std::move(ready));
  }

  std::string ptx(std::optional<std::string_view> arch, const nb::kwargs& examples) const {
    return trace_for(arch, examples).ptx();
  }

  nb::list lint(std::optional<std::string_view> arch, const nb::kwargs& examples) const {
    return findings_in(trace_for(arch, examples).module(), std::nullopt);
  }

 private:
  struct Array {
    std::string_view name;
    nb::handle object;
    Tensor tensor;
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

  Number scalar(const KernelParameter& parameter, nb::handle object) const {
    const std::optional<Number> number = number_in(object);
    if (!number) refuse(parameter, fmt::format("must be a number, not {}", kind_of(object)));
    const Type type = parameter.type.value();
    const Number written =
        is_float(type) && number->type != Type::F64
            ? Number{Type::F64, bits_of(nb::cast<f64>(nb::float_(object)))}
            : Number{number->type == Type::Pred ? Type::U32 : number->type, number->bits};
    if (const std::optional<Number> converted = written.converted_to(type)) return *converted;
    refuse(parameter, fmt::format("must be a number that fits {}, not {}", name_of(type),
                                  nb::repr(object).c_str()));
  }

  nb::object constant(const KernelParameter& parameter, nb::handle object) const {
    if (!PyLong_Check(object.ptr()) && !PyFloat_CheckExact(object.ptr()) &&
        Operands::is_array(object))
      refuse(parameter, "is given an array; annotate it as dsl.Buffer[...] or dsl.View[...]");
    return nb::borrow(object);
  }

  Given read(Operands& operands, const std::vector<nb::handle>& objects) const {
    Given given;
    given.arguments.reserve(3 * objects.size());
    given.arrays.reserve(objects.size());
    given.specialisation.arrays.reserve(objects.size());
    for (std::size_t i = 0; i < objects.size(); ++i) {
      const KernelParameter& parameter = function_.parameters[i];
      const nb::handle object = objects[i];
      if (!object.is_valid()) refuse(parameter, "is missing");
      if (parameter.kind == Kind::Scalar) {
        given.arguments.emplace_back(scalar(parameter, object));
      } else if (parameter.kind == Kind::Constant) {
        given.specialisation.constants.push_back(constant(parameter, object));
      } else {
        Tensor tensor = operands.numbers(parameter.name, object, Operands::Use::Pointer);
        const ArrayForm& form = given.specialisation.arrays.emplace_back(
            ArrayForm::of(function_.name, parameter, tensor));
        const std::size_t position = given.arguments.size();
        form.append(given.arguments, tensor);
        given.arrays.push_back({parameter.name, object, std::move(tensor), position});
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
        specialisation.constants.push_back(constant(parameter, objects[i]));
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

  std::unique_ptr<RecentLaunches::Entry> prepare(const Variant& variant, const Device& device,
                                                 Dim3 grid, const Given& given,
                                                 const RecentLaunches::Key& key) const {
    Plan plan = variant.kernel.plan(given.arguments);
    Launch& launch = plan.launches.front();
    launch.grid = grid;
    std::vector<bool> written;
    for (const Array& array : given.arrays) {
      written.push_back(is_written(array, launch, *variant.code));
      if (written.back()) require_distinct_elements(function_.name, array.name, array.tensor);
    }
    PreparedPlan prepared(program_on(device, *variant.code, launch), plan, key.addresses);
    return std::make_unique<RecentLaunches::Entry>(
        RecentLaunches::Entry{key.words, std::move(prepared), std::move(written)});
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
};

}  // namespace

void bind_launcher(nb::module_& module) {
  nb::class_<Launcher>(module, "Launcher", nb::is_final(), "What a `dsl.Kernel` is made of.")
      .def(nb::init<nb::object, std::string, nb::list, nb::handle, int,
                    std::optional<std::string_view>, std::vector<std::string>>(),
           "function"_a, "name"_a, "parameters"_a, "block"_a, "cluster"_a, "arch"_a.none(),
           "disable"_a)
      .def("launch", &Launcher::launch, "_grid"_a, "positional"_a, "device"_a = nb::none(),
           "keywords"_a)
      .def("ptx", &Launcher::ptx, "_arch"_a.none(), "examples"_a)
      .def("lint", &Launcher::lint, "_arch"_a.none(), "examples"_a);
}

}  // namespace ptxgen::python
