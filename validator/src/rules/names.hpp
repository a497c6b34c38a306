// The names of the rules. catalogue.cpp says what each one means.
#pragma once

#include <string_view>

namespace ptxgen::validator::rule {

constexpr std::string_view kSyntax = "syntax";
constexpr std::string_view kUndeclaredName = "undeclared-name";
constexpr std::string_view kInvalidOperand = "invalid-operand";
constexpr std::string_view kInvalidInstruction = "invalid-instruction";
constexpr std::string_view kUnavailableInstruction = "unavailable-instruction";
constexpr std::string_view kInvalidDeclaration = "invalid-declaration";
constexpr std::string_view kSharedMemoryLimit = "shared-memory-limit";
constexpr std::string_view kMissingEntryPoint = "missing-entry-point";
constexpr std::string_view kUninitializedRegister = "uninitialized-register";
constexpr std::string_view kSharedU64Address = "shared-u64-address";
constexpr std::string_view kWrongAddressSpace = "wrong-address-space";
constexpr std::string_view kMissingBarrier = "missing-barrier";
constexpr std::string_view kDivergentBarrier = "divergent-barrier";
constexpr std::string_view kBarrierDeadlock = "barrier-deadlock";
constexpr std::string_view kMissingAsyncWait = "missing-async-wait";
constexpr std::string_view kMissingProxyFence = "missing-proxy-fence";
constexpr std::string_view kMissingWgmmaFence = "missing-wgmma-fence";
constexpr std::string_view kTensorMemoryAllocation = "tensor-memory-allocation";
constexpr std::string_view kTensorMemoryLanes = "tensor-memory-lanes";
constexpr std::string_view kRegisterBudget = "register-budget";
constexpr std::string_view kSharedOutOfBounds = "shared-out-of-bounds";
constexpr std::string_view kMisalignedAccess = "misaligned-access";
constexpr std::string_view kBankConflict = "bank-conflict";
constexpr std::string_view kUncoalescedAccess = "uncoalesced-access";
constexpr std::string_view kLocalMemory = "local-memory";
constexpr std::string_view kUnknownInstruction = "unknown-instruction";
constexpr std::string_view kIncompleteAnalysis = "incomplete-analysis";

// Those that only a run can show.
constexpr std::string_view kOutOfBounds = "out-of-bounds";
constexpr std::string_view kUseAfterFree = "use-after-free";
constexpr std::string_view kUninitializedMemory = "uninitialized-memory";
constexpr std::string_view kGlobalRace = "global-race";
constexpr std::string_view kMissingGridWait = "missing-grid-wait";
constexpr std::string_view kStackOverflow = "stack-overflow";
constexpr std::string_view kStepLimit = "step-limit";
constexpr std::string_view kTrap = "trap";
constexpr std::string_view kIllegalOperation = "illegal-operation";

}  // namespace ptxgen::validator::rule
