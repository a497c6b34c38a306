// The linker, which takes one module and gives it back as a binary.
#include "images.hpp"
#include "state.hpp"

namespace ptxgen::standin {
namespace {

constexpr int kCubinInput = 0;
constexpr int kPtxInput = 1;

/// `read` gives the module.
template <class Read>
Result add_input(const char* call, const Link* handle, int type, const Read& read) {
  return enter(call, [&](State& state) {
    Link& link = state.links.at(handle);
    require_supported(type == kPtxInput || type == kCubinInput, "only PTX can be linked");
    require_supported(!link.input, "a link has only one input");
    const Module module = read(link.logs);
    compile(module, *link.context->gpu, link.logs);
    link.input = module;
  });
}

}  // namespace

Result cuLinkCreate_v2(unsigned count, int* options, void** values, Link** link) {
  return in_context(__func__, [&](Context& context) {
    require(link != nullptr);
    *link = State::instance().links.add({&context, JitLogs(count, options, values)});
  });
}

Result cuLinkAddData_v2(Link* link, int type, void* data, size_t bytes, const char* name,
                        unsigned /*count*/, int* /*options*/, void** /*values*/) {
  return add_input(__func__, link, type, [&](const JitLogs& logs) {
    return read_image(std::string_view(&given(static_cast<const char*>(data)), bytes), logs, name);
  });
}

Result cuLinkAddFile_v2(Link* link, int type, const char* path, unsigned /*count*/,
                        int* /*options*/, void** /*values*/) {
  return add_input(__func__, link, type,
                   [&](const JitLogs& logs) { return read_image_file(path, logs); });
}

Result cuLinkComplete(Link* handle, void** binary, size_t* bytes) {
  return enter(__func__, [&](State& state) {
    Link& link = state.links.at(handle);
    require(link.input.has_value());
    link.binary = binary_of(*link.input, *link.context->gpu);
    given(binary) = link.binary.data();
    offer(bytes, link.binary.size());
  });
}

Result cuLinkDestroy(Link* link) {
  return enter(__func__, [&](State& state) { state.links.remove(link); });
}

}  // namespace ptxgen::standin
