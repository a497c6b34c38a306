#pragma once

namespace ptxgen {

/// How many fork()s lie between this process and the one that first asked. What was noted with
/// another answer is a parent's, whose threads and driver state did not come along.
int forks();

}  // namespace ptxgen
