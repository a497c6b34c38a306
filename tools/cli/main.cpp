#include <cstdio>
#include <ptxgen/runtime/errors.hpp>

#include "cli/commands.hpp"

namespace {

using ptxgen::tools::Status;

Status report(const char* message, Status status) {
  std::fprintf(stderr, "ptxgen: error: %s\n", message);
  return status;
}

Status run_command(int argc, const char* const* argv) {
  try {
    ptxgen::tools::Options options;
    const Status status = ptxgen::tools::parse_command_line(argc, argv, options)(options);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return report("cannot write to standard output", Status::CallAtFault);
  } catch (const ptxgen::KernelFault& error) {
    if (!error.finding()) return report(error.what(), Status::SubjectAtFault);
    std::fflush(stdout);  // what the kernel printed came first
    std::fprintf(stderr, "%s\n", error.what());
    return Status::SubjectAtFault;
  } catch (const ptxgen::ParseError& error) {
    return report(error.what(), Status::SubjectAtFault);
  } catch (const ptxgen::JitError& error) {
    return report(error.what(), Status::SubjectAtFault);
  } catch (const std::bad_alloc&) {
    return report("the host is out of memory", Status::CallAtFault);
  } catch (const std::exception& error) {
    return report(error.what(), Status::CallAtFault);
  }
}

}  // namespace

int main(int argc, char** argv) { return static_cast<int>(run_command(argc, argv)); }
