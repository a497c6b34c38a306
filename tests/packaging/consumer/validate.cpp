#include <iostream>
#include <iterator>
#include <ptxgen/validator.hpp>
using namespace ptxgen;

int main() {
  const std::string text(std::istreambuf_iterator<char>(std::cin), {});
  std::cout << to_text(validate(Module::parse(text)).findings());
}
