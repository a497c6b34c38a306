// `dsl.Builder`, and its blocks as context managers.
#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

using detail::Emitter;

/// What `k.if_(...)` and its like give to a `with`.
class Block {
 public:
  enum class Kind : std::uint8_t { Plain, Branch, Loop };
  struct Begun {
    std::function<void()> end;
    nb::object given = nb::none();  ///< to `as`
  };

  Block(PythonBuilder& k, Kind kind, std::function<Begun()> begin)
      : k_(&k), kind_(kind), begin_(std::move(begin)) {
    k.unentered.push_back(current_site());
  }

  nb::object enter() {
    if (!begin_) fail("a block is entered only once");
    k_->unentered.pop_back();
    Begun begun = std::exchange(begin_, {})();
    end_ = std::move(begun.end);
    block_ = Emitter::of(*k_).current_block();
    if (kind_ != Kind::Plain) watch_ = watch(kind_ == Kind::Loop);
    return std::move(begun.given);
  }

  void exit(nb::handle error_type, nb::handle /*error*/, nb::handle /*traceback*/) {
    if (!error_type.is_none()) return;
    if (!end_ || block_ != Emitter::of(*k_).current_block())
      fail("blocks must end in the opposite order to that in which they began");
    std::exchange(end_, {})();
    if (watch_.is_valid()) std::exchange(watch_, {}).attr("check")();
  }

 private:
  PythonBuilder* k_;
  Kind kind_;
  std::function<Begun()> begin_;
  std::function<void()> end_;
  u32 block_ = 0;
  nb::object watch_;
};

Block branch(PythonBuilder& k, Arg<bool> condition) {
  return {k, Block::Kind::Branch, [&k, condition] {
            return Block::Begun{[&k, block = detail::Branch(Emitter::of(k), condition)]() mutable {
              block.end();
              k.last_branch = block;
            }};
          }};
}

Block other_branch(PythonBuilder& k) {
  if (!k.last_branch) fail("else_() must come straight after an if_()");
  return {k, Block::Kind::Branch, [block = *std::exchange(k.last_branch, {})]() mutable {
            block.begin_otherwise({});
            return Block::Begun{[block]() mutable { block.end(); }};
          }};
}

/// The arguments are those of `range`, and the counter has their type.
Block counted_loop(PythonBuilder& k, nb::handle first, nb::handle second, nb::handle step) {
  const nb::object zero = nb::int_(0);
  const nb::handle begin = second.is_none() ? nb::handle(zero) : first;
  const nb::handle end = second.is_none() ? first : second;
  if (const Value own = value_in(step); own.is_constant() && is_signed(own.type) &&
                                        static_cast<s64>(cast_to(Type::S64, own).bits) < 0)
    fail("a loop counts up, so its step cannot be negative");
  const bool is_natural =
      !is_traced(begin) && !is_traced(end) && !is_traced(step) && begin >= zero && end >= zero;
  const nb::object typed_step =
      is_natural ? to_python(value_in(step, Type::U32)) : nb::borrow(step);
  return {k, Block::Kind::Loop,
          [&k, all = operands_of("for_", Takes::Integers, {begin, end, typed_step})] {
            detail::CountedLoop loop(Emitter::of(k), use(all[0]), use(all[1]), use(all[2]));
            return Block::Begun{[loop]() mutable { loop.end(); }, to_python(loop.counter())};
          }};
}

Block conditional_loop(PythonBuilder& k, nb::handle condition) {
  if (PyCallable_Check(condition.ptr()) == 0)
    fail("the condition is worked out at each turn, so give a function: k.while_(lambda: i < n)");
  return {k, Block::Kind::Loop, [&k, test = nb::borrow(condition)] {
            detail::ConditionalLoop loop(Emitter::of(k), [&] { return read<Val<bool>>(test()); });
            return Block::Begun{[loop]() mutable { loop.end(); }};
          }};
}

Block shared_scope(PythonBuilder& k) {
  return {k, Block::Kind::Plain, [&k] {
            return Block::Begun{[scope = detail::SharedScope(k)]() mutable { scope.end(); }};
          }};
}

nb::object variable(PythonBuilder& k, nb::handle initial, std::string_view name) {
  if (nb::isinstance<TypedPointer>(initial))
    fail("a pointer cannot be a variable; keep an index in one, and add that to the pointer");
  const Value value = value_in(initial);
  const Value made = Emitter::of(k).variable(value.type, name);
  detail::assign(made, use(value));
  return to_python(made);
}

TypedPointer shared_array(PythonBuilder& k, Type element, nb::handle shape, std::string_view name,
                          Known alignment) {
  constexpr std::size_t kBeyondAnyGpu = std::size_t{1} << 32;
  std::vector<int> sizes;
  std::size_t count = 1;
  for (const nb::handle size : indices_in(shape)) {
    if (sizes.emplace_back(read<Known>(size)) < 1)
      fail("an array cannot have a size of {}", sizes.back());
    count = std::min(count * static_cast<std::size_t>(sizes.back()), kBeyondAnyGpu);
  }
  const Shared<std::byte> data =
      k.shared_bytes(named(name), count, static_cast<std::size_t>(size_of(element)),
                     static_cast<std::size_t>(alignment.number));
  return {data.untyped(), element, std::move(sizes)};
}

std::vector<Value> values_in(nb::handle items) {
  std::vector<Value> values;
  for (const nb::handle item : items) values.push_back(value_in(item));
  return values;
}

nb::object instruction(PythonBuilder& k, std::string_view mnemonic, const nb::args& operands,
                       nb::handle result, Known count) {
  std::vector<detail::AnyOperand> sources;
  for (const nb::handle operand : operands) {
    detail::AnyOperand& source = sources.emplace_back();
    source.is_vector = nb::isinstance<nb::list>(operand) || nb::isinstance<nb::tuple>(operand);
    if (nb::isinstance<TypedPointer>(operand)) {
      source.address = part_in<TypedPointer>(operand).pointer;
    } else {
      source.values = source.is_vector ? values_in(operand) : std::vector{value_in(operand)};
      if (source.values.empty()) fail("a vector operand cannot be empty");
    }
  }
  constexpr int kMostResults = 256;
  if (count < 1 || count > kMostResults)
    fail("an instruction cannot have {} results", count.number);
  const std::vector<Value> results = detail::instruction(
      Emitter::of(k), named(mnemonic), result.is_none() ? Type::B32 : type_in(result),
      result.is_none() ? 0 : count.number, sources);
  if (results.size() > 1) return to_python(results);
  return results.empty() ? nb::none() : to_python(results[0]);
}

void bind_block(nb::module_& module) {
  const auto refuse = [](const Block& /*self*/) {
    fail("this is a block; write `with k.if_(condition):` or `with k.for_(begin, end) as i:`");
  };
  PartClass<Block>(module, "Block", nb::is_generic())
      .def("__enter__", &Block::enter)
      .def("__exit__", &Block::exit, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("__bool__", refuse)
      .def("__iter__", refuse);
}

void bind_places(PartClass<PythonBuilder, Builder>& k) {
  using Place = Val<u32> (Builder::*)();
  const std::initializer_list<std::pair<const char*, Place>> places{
      {"thread_x", &Builder::thread_x},
      {"thread_y", &Builder::thread_y},
      {"thread_z", &Builder::thread_z},
      {"block_x", &Builder::block_x},
      {"block_y", &Builder::block_y},
      {"block_z", &Builder::block_z},
      {"grid_x", &Builder::grid_x},
      {"grid_y", &Builder::grid_y},
      {"grid_z", &Builder::grid_z},
      {"thread_index", &Builder::thread_index},
      {"warp_index", &Builder::warp_index},
      {"lane", &Builder::lane},
      {"cluster_rank", &Builder::cluster_rank}};
  for (const auto& [name, place] : places) k.def(name, place);
  k.get("threads", &Builder::threads)
      .get("cluster_blocks", &Builder::cluster_blocks)
      .get("arch", [](const Builder& self) { return self.target().name(); })
      .get("sm", [](const Builder& self) { return self.target().sm; });
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_block(module);
  const nb::class_<Builder> base(module, "_Builder");
  PartClass<PythonBuilder, Builder> k(module, "Builder");
  bind_places(k);
  k.def("var", variable, "initial"_a, "name"_a = "")
      .def("shared", shared_array, "dtype"_a, "shape"_a, "name"_a = "shared", "alignment"_a = 16)
      .def("shared_scope", shared_scope);

  k.def("if_", branch, "condition"_a)
      .def("else_", other_branch)
      .def("for_", counted_loop, "begin"_a, "end"_a = nb::none(), "step"_a = 1)
      .def("while_", conditional_loop, "condition"_a)
      .def("no_unroll", [](Builder& self) { self.no_unroll(); })
      .def("break_if", &Builder::break_if, "condition"_a)
      .def("continue_if", &Builder::continue_if, "condition"_a)
      .def("return_if", &Builder::return_if, "condition"_a)
      .def("trap_if", &Builder::trap_if, "condition"_a);

  k.def("barrier", &Builder::barrier)
      .def("warp_barrier", &Builder::warp_barrier)
      .def("cluster_barrier", &Builder::cluster_barrier)
      .def("fence", &Builder::fence)
      .def("ballot", &Builder::ballot, "condition"_a)
      .def("block_reduce", block_reduce, "operation"_a, "x"_a)
      .def("cluster_reduce", cluster_reduce, "operation"_a, "x"_a)
      .def(
          "await_earlier_kernel",
          [](Builder& self, nb::handle meanwhile) {
            meanwhile.is_none() ? self.await_earlier_kernel()
                                : self.await_earlier_kernel([&] { meanwhile(); });
          },
          "meanwhile"_a = nb::none());

  k.def(
       "printf",
       [](Builder& self, std::string_view format, const nb::args& values) {
         detail::print(Emitter::of(self), named(format), values_in(values));
       },
       "format"_a, "values"_a)
      .def("assert_", &Builder::assert_, "condition"_a, "message"_a = "")
      .def("op", instruction, "mnemonic"_a, "operands"_a, "result"_a = nb::none(), "count"_a = 1)
      .def("comment", &Builder::comment, "text"_a)
      .def("describe", &Builder::describe, "text"_a)
      .def(
          "min_blocks_per_sm", [](Builder& self, Known blocks) { self.min_blocks_per_sm(blocks); },
          "blocks"_a);
}

void bind_dsl(nb::module_ module) {
  bind_values(module);
  bind_math(module);
  bind_builder(module);
  bind_memory(module);
  bind_tiles(module);
  bind_register_tiles(module);
  bind_hopper(module);
  bind_hook_inputs(module);
}

}  // namespace ptxgen::python
