// Graphs, which here come only from a capture.
#include <algorithm>

#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

constexpr u64 kAutoFreeOnLaunch = 1;
constexpr u64 kDeviceLaunch = 4;
constexpr u64 kAllFlags = 15;

Graph& finished_graph(const Graph* handle) {
  const Handles<Graph>& graphs = State::instance().graphs;
  require(graphs.contains(handle));
  require(!handle->is_being_captured, Result::IllegalState);
  return graphs.at(handle);
}

GraphInstance& instance_of(const GraphInstance* handle) {
  const Handles<GraphInstance>& instances = State::instance().graph_instances;
  require(instances.contains(handle));
  return instances.at(handle);
}

void instantiate(GraphInstance** instance, const Graph* handle, u64 flags) {
  Graph& graph = finished_graph(handle);
  require(instance != nullptr && flags <= kAllFlags);
  require_supported((flags & kDeviceLaunch) == 0, "a kernel cannot launch a graph");
  const bool has_memory = std::any_of(graph.nodes.begin(), graph.nodes.end(),
                                      [](const auto& node) { return node->block != nullptr; });
  require(!has_memory || graph.instance.expired(), Result::NotSupported);
  Handles<GraphInstance>& instances = State::instance().graph_instances;
  *instance = instances.add({graph.nodes, (flags & kAutoFreeOnLaunch) != 0, graph.references});
  graph.instance = instances.share(*instance);
}

/// Gives the program what a launch will leave allocated, and takes back what it will free.
void account_for_memory(const GraphInstance& instance) {
  auto& allocations = State::instance().allocations;
  for (const std::shared_ptr<Node>& node : instance.nodes) {
    if (node->type == NodeType::Allocate)
      require(instance.frees_on_launch || !allocations.contains(node->block->address()));
  }
  for (const std::shared_ptr<Node>& node : instance.nodes) {
    if (node->type == NodeType::Allocate) allocations[node->block->address()] = node->block;
    if (node->type == NodeType::Free) require(allocations.erase(node->block->address()) == 1);
  }
}

}  // namespace

Result cuGraphDestroy(Graph* graph) {
  return enter(__func__, [&](State& state) { state.graphs.remove(&finished_graph(graph)); });
}

Result cuGraphGetNodes(Graph* graph, Node** nodes, size_t* count) {
  return enter(__func__, [&](const State& state) {
    require(state.graphs.contains(graph) && count != nullptr);
    const size_t all = graph->nodes.size();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i)
      nodes[i] = i < all ? graph->nodes[i].get() : nullptr;
    *count = nodes != nullptr ? std::min(*count, all) : all;
  });
}

Result cuGraphNodeGetType(Node* node, NodeType* type) {
  return enter(__func__, [&](const State& state) {
    const auto has_it = [&](const Graph& graph) {
      return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                         [&](const auto& each) { return each.get() == node; });
    };
    require(!state.graphs.where(has_it).empty());
    given(type) = node->type;
  });
}

Result cuGraphInstantiate_v2(GraphInstance** instance, Graph* graph, Node** /*failed_node*/,
                             char* /*log*/, size_t /*log_bytes*/) {
  return in_context(__func__, [&](Context&) { instantiate(instance, graph, 0); });
}

Result cuGraphInstantiateWithFlags(GraphInstance** instance, Graph* graph, u64 flags) {
  return in_context(__func__, [&](Context&) { instantiate(instance, graph, flags); });
}

Result cuGraphInstantiateWithParams(GraphInstance** instance, Graph* graph,
                                    InstantiateParameters* parameters) {
  return in_context(__func__, [&](Context&) {
    given(parameters).failed_node = nullptr;
    parameters->outcome = 1;  // an error, until it is known to be none
    instantiate(instance, graph, parameters->flags);
    parameters->outcome = 0;
  });
}

Result cuGraphExecDestroy(GraphInstance* instance) {
  return enter(__func__,
               [&](State& state) { state.graph_instances.remove(&instance_of(instance)); });
}

Result cuGraphUpload(GraphInstance* instance, Stream* stream) {
  return enter(__func__, [&](State&) {
    instance_of(instance);
    require_open(stream_of(stream));
  });
}

Result cuGraphLaunch(GraphInstance* handle, Stream* stream_handle) {
  return enter(__func__, [&](State& state) {
    GraphInstance& instance = instance_of(handle);
    Stream& stream = stream_of(stream_handle);
    require_open(stream);
    if (stream.end.capture) invalidate(*stream.end.capture, Result::CaptureUnsupported);
    account_for_memory(instance);
    const auto replay = [nodes = instance.nodes, references = instance.references] {
      for (const std::shared_ptr<Node>& node : nodes) node->work();
    };
    instance.last_launch = state.schedule.add_launch(stream, replay, instance.last_launch);
  });
}

}  // namespace ptxgen::standin
