// Whatever words a user gives the builder, they are refused or stay words.
#include <algorithm>
#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/elementwise.hpp>
#include <sstream>

#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

using namespace std::string_literals;

/// Each tries to end a comment or a name, and to add a statement.
std::vector<std::string> escapes() {
  std::vector<std::string> all;
  for (const std::string& way_out :
       {"\n"s,           "\r"s,       "\r\n"s, "\v"s,       "\f"s,
        "\0"s,           "\x1a"s,     "\x1b"s, "\xc2\x85"s, "\xe2\x80\xa8"s,
        "\xe2\x80\xa9"s, "\xc3\xa9"s, "\xff"s, "*/"s,       "/*"s,
        "\""s,           "'"s,        "\\"s,   "\\\n"s,     "; "s,
        ") { "s,         "{}"s,       "%"s,    "$"s,        "\n#include \"x\"\n"s}) {
    all.push_back("a" + way_out + "trap;");
    all.push_back("trap;" + way_out);
  }
  return all;
}

bool is_printable(char c) { return c == '\n' || (c >= ' ' && c <= '~'); }

/// What the assembler reads: the text with no comments or empty lines.
std::string code_of(const Kernel& kernel) {
  const std::string& text = kernel.ptx();
  CHECK(std::all_of(text.begin(), text.end(), is_printable));
  CHECK(text.find("\\\n") == std::string::npos);  // which would join two lines
  CHECK(Module::parse(text) == kernel.module());
  std::istringstream lines(text);
  std::string code;
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find("//"));
    if (line.find_first_not_of(' ') != std::string::npos) code.append(line).append("\n");
  }
  return code;
}

TEST_CASE("comments, descriptions and the names of C++ files change no code", "[user-text]") {
  const auto build = [](const std::string& words) {
    const Site site{words.c_str(), 1};
    Builder k({"k", site}, Target{80}, {32});
    k.describe(words);
    const Global<u32> out = k.buffer<u32>({"out", site});
    k.comment(words);
    store(out, {k.thread_x(), site});
    k.comment(words);
    return code_of(k.finish(Dim3{}, site));
  };
  const std::string plain = build("plain");
  for (const std::string& words : escapes()) {
    CAPTURE(words);
    CHECK(build(words) == plain);
  }
}

TEST_CASE("a name that is no identifier is refused, in a message of one line", "[user-text]") {
  constexpr Target kHopper{90, Target::Reach::Exact};
  const TileFormat format{Type::F16, {64, 64}};
  using Use = std::function<void(Builder&, const std::string&)>;
  const std::vector<Use> uses{
      [&](Builder&, const auto& name) { const Builder other(name, kHopper, {32}); },
      [](Builder& k, const auto& name) { k.buffer(name, Type::F16); },
      [](Builder& k, const auto& name) { k.scalar<u32>(name); },
      [](Builder& k, const auto& name) { k.shared<u32>(name, 1); },
      [&](Builder& k, const auto& name) { Pipeline(k, 2).ring(name, format); },
      [](Builder& k, const auto& name) { const Channel channel(k, name, 2, 2); },
      [&](Builder& k, const auto& name) {
        const MappedMatrices mapped(k, name, format, 0,
                                    [](const Call&) { return StoredMatrices{}; });
      },
      [&](Builder&, const auto& name) {
        const kernels::MapOperand operand{.strides = {1}};
        kernels::map(
            kernels::fit({{8}, {operand}, operand}), [](const Vals<f32>& x) { return x[0]; },
            kHopper, name);
      }};
  std::vector<std::string> names = escapes();
  names.insert(names.end(), {"", "_", "1st", "a b", "caf\xc3\xa9", "a\0b"s});
  for (const std::string& name : names) {
    CAPTURE(name);
    for (const Use& use : uses) {
      Builder k("k", kHopper, Roles::block(2));
      const std::string message = error_of<BuildError>([&] { use(k, name); });
      CHECK_THAT(message, Says("is not a name") && !Says("\n") && !Says("\r"));
    }
    Builder k("k", kHopper, {32});
    CHECK_FAILS(BuildError, "there is no instruction", k.op<void>("fence.sc.gpu" + name + ";"));
  }
}

TEST_CASE("any words can name a variable, and no two names clash", "[user-text]") {
  std::vector<std::string> names = escapes();
  names.insert(names.end(),
               {"tid", "r", "r1", "f", "clock", "clock64", "envreg", "pm", "pm0", "k", "1"});
  Builder k("k", Target{80}, {32});
  const Global<u32> out = k.buffer<u32>("k");
  k.shared<u32>("k", 1);
  for (const std::string& name : names) {
    // Enough of them to reach %clock64 and %pm0_64.
    for (int i = 0; i < (name == "clock" || name == "pm0" ? 70 : 2); ++i)
      store(out, k.var<u32>(i, name));
  }
  const std::string code = code_of(k.finish(Dim3{}));
  CHECK_THAT(code, !Says("trap;"));
}

TEST_CASE("the assembler's own words name no symbol", "[user-text]") {
  const std::string word = GENERATE("WARP_SZ", "function_name", "inlined_at", "A7");
  CHECK_FAILS(BuildError, "cannot name a kernel", Builder(word, Target{80}, {32}));
  Builder k("k", Target{80}, {32});
  k.scalar<u32>(word);
  const Kernel kernel = k.finish([&](const Call& call) { return Dim3{call.get<u32>(word)}; });
  CHECK(kernel.module().entry().parameters[0].name == word + "_2");
  CHECK(kernel.plan({5}).launches[0].grid.x == 5);
}

}  // namespace
}  // namespace ptxgen::test
