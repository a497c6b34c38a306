#include <cctype>
#include <map>
#include <string>

#include "calls.hpp"
#include "failure.hpp"

namespace ptxgen::standin {
namespace {

/// The name of a result, and the same in plain words.
struct Spelling {
  std::string name;
  std::string words;
};

Result spell(Result result, const char** text, std::string Spelling::*which) {
  static const auto* const spellings = [] {
    auto* all = new std::map<Result, Spelling>{{Result::Success, {"CUDA_SUCCESS", "no error"}}};
    const auto add = [&](Result code, std::string words) {
      const std::string name = "CUDA_ERROR_" + words;
      for (char& c : words) c = c == '_' ? ' ' : static_cast<char>(std::tolower(c));
      all->emplace(code, Spelling{name, words});
    };
#define PTXGEN_ADD(name, code, official) add(Result::name, #official);
    PTXGEN_STANDIN_ERRORS(PTXGEN_ADD)
#undef PTXGEN_ADD
    return all;
  }();
  const auto found = spellings->find(result);
  const bool is_known = found != spellings->end();
  offer(text, is_known ? (found->second.*which).c_str() : nullptr);
  return is_known && text != nullptr ? Result::Success : Result::InvalidValue;
}

}  // namespace

Result cuGetErrorName(Result result, const char** name) {
  return spell(result, name, &Spelling::name);
}

Result cuGetErrorString(Result result, const char** words) {
  return spell(result, words, &Spelling::words);
}

}  // namespace ptxgen::standin
