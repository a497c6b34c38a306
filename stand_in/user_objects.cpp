// User objects, by which a program learns that a graph is done with something.
#include <climits>
#include <utility>

#include "state.hpp"

namespace ptxgen::standin {
namespace {

constexpr unsigned kNoDestructorSync = 1;
constexpr unsigned kMove = 1;

UserObject& object_of(const UserObject* handle, unsigned count) {
  const Handles<UserObject>& objects = State::instance().user_objects;
  require(objects.contains(handle) && count >= 1 && count <= INT_MAX);
  return objects.at(handle);
}

References& references_of(const Graph* handle) {
  const Handles<Graph>& graphs = State::instance().graphs;
  require(graphs.contains(handle));
  return graphs.at(handle).references;
}

void release(UserObject& object, unsigned count) {
  require(count <= object.references);
  object.references -= count;
  if (object.references == 0) std::exchange(object.held, nullptr);  // which may destroy the object
}

}  // namespace

Result cuUserObjectCreate(UserObject** handle, void* data, HostFunction destroy, unsigned count,
                          unsigned flags) {
  return enter(__func__, [&](State& state) {
    require(handle != nullptr && destroy != nullptr && count >= 1 && count <= INT_MAX &&
            flags == kNoDestructorSync);
    UserObject* object = *handle = state.user_objects.add({{}, {}, count});
    object->life = object->held = {object, [data, destroy](const UserObject* ended) {
                                     State::instance().user_objects.remove(ended);
                                     destroy(data);
                                   }};
  });
}

Result cuUserObjectRetain(UserObject* handle, unsigned count) {
  return enter(__func__, [&](State&) {
    UserObject& object = object_of(handle, count);
    object.held = object.life.lock();
    object.references += count;
  });
}

Result cuUserObjectRelease(UserObject* object, unsigned count) {
  return enter(__func__, [&](State&) { release(object_of(object, count), count); });
}

Result cuGraphRetainUserObject(Graph* graph, UserObject* handle, unsigned count, unsigned flags) {
  return enter(__func__, [&](State&) {
    UserObject& object = object_of(handle, count);
    require(flags == 0 || (flags == kMove && count <= object.references));
    auto& [life, references] = references_of(graph)[handle];
    life = object.life.lock();
    references += count;
    if (flags == kMove) release(object, count);
  });
}

Result cuGraphReleaseUserObject(Graph* graph, UserObject* object, unsigned count) {
  return enter(__func__, [&](State&) {
    object_of(object, count);
    References& references = references_of(graph);
    const auto found = references.find(object);
    require(found != references.end() && count <= found->second.second);
    if ((found->second.second -= count) == 0) references.erase(found);
  });
}

}  // namespace ptxgen::standin
