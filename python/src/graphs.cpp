// `ptxgen.Graph`, which `Device.capture` makes.
#include <memory>

#include "bindings.hpp"

namespace ptxgen::python {
namespace {

using Objects = std::vector<nb::object>;

thread_local std::weak_ptr<Objects> kept_by_capture;

class PythonGraph {
 public:
  explicit PythonGraph(Device device) : device_(std::move(device)) {}
  // A replay may still be using the arrays.
  ~PythonGraph() {
    if (graph_ && !arrays_->empty() && device_.is_gpu())
      device_.keep_until_idle(guarded(std::move(arrays_)), 0);
  }
  PythonGraph(const PythonGraph&) = delete;
  PythonGraph& operator=(const PythonGraph&) = delete;

  PythonGraph& enter() {
    if (graph_ || capture_) throw ArgumentError("a graph captures only once");
    without_gil([&] { capture_ = std::make_unique<GraphCapture>(device_); });
    kept_by_capture = arrays_;
    return *this;
  }

  void exit(nb::handle type, nb::handle /*error*/, nb::handle /*traceback*/) {
    if (kept_by_capture.lock() == arrays_) kept_by_capture.reset();
    const bool has_failed = !type.is_none();
    const WithoutGil released;
    const std::unique_ptr<GraphCapture> capture = std::move(capture_);
    if (capture && !has_failed) graph_ = capture->finish();
  }

  void replay(std::optional<u64> stream) const {
    if (!graph_)
      throw ArgumentError(
          "a graph can be replayed once its `with` block has ended without an error");
    graph_->replay(device_.wrap_stream(pointer_to(stream.value_or(0))));
  }

 private:
  /// Whichever thread drops the result takes the GIL for that.
  static std::shared_ptr<const void> guarded(std::shared_ptr<Objects> objects) {
    return {nullptr, [objects = std::move(objects)](const void* /*nothing*/) {
              if (Py_IsInitialized() != 0) with_gil([&] { objects->clear(); });
              for (nb::object& object : *objects) object.release();
            }};
  }

  Device device_;
  std::shared_ptr<Objects> arrays_ = std::make_shared<Objects>();
  std::unique_ptr<GraphCapture> capture_;
  std::optional<Graph> graph_;
};

}  // namespace

bool keep_for_graph(nb::handle object) {
  const std::shared_ptr<Objects> kept = kept_by_capture.lock();
  if (kept) kept->push_back(nb::borrow(object));
  return kept != nullptr;
}

void bind_graphs(nb::module_& module) {
  nb::class_<PythonGraph>(
      module, "Graph", nb::is_final(),
      "The ops of a `with` block, recorded to be run later. It keeps their arrays.")
      .def(nb::init<Device>(), "device"_a)
      .def("__enter__", &PythonGraph::enter, nb::rv_policy::reference)
      .def("__exit__", &PythonGraph::exit, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("replay", &PythonGraph::replay, "stream"_a = nb::none(), nb::call_guard<WithoutGil>(),
           "Queues them all, on the default stream or on a CUstream.");
}

}  // namespace ptxgen::python
