// Declaring the calls from one list holds each definition to its prototype.
#pragma once

#include "abi.hpp"

namespace ptxgen::standin {

using std::size_t;

#pragma GCC visibility push(default)
extern "C" {
#define CALL(name, suffix, since, types) Result name##suffix types;
#include "calls.def"

// For tests.

/// Makes the next call of that symbol fail.
void ptxgenStandInFailOnce(const char* call, int result);
/// How often a symbol has been called.
size_t ptxgenStandInCalls(const char* call);
/// The contexts held and pushed, and all else that the program has made and could destroy.
size_t ptxgenStandInLiveObjects();
}
#pragma GCC visibility pop

}  // namespace ptxgen::standin
