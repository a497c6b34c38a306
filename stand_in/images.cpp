#include "images.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ptxgen/runtime/errors.hpp>
#include <ptxgen/validator.hpp>

#include "interpreted.hpp"
#include "state.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "user_files.hpp"

namespace ptxgen::standin {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;
constexpr std::string_view kBinaryTag = "\x7fptxgen stand-in binary 1 ";

enum JitOption { kInfoLog = 3, kInfoLogBytes, kErrorLog, kErrorLogBytes };

/// CUDA 12.4 brought ISA 8.4, and so on; 11.x brought 7.x.
Version newest_isa(int driver_version) {
  return {driver_version / 1000 - 4, driver_version % 1000 / 10};
}

/// The driver's version, and the text's length and hash.
std::string seal_of(std::string_view text) {
  return fmt::format("{} {} {:016x}", State::instance().settings.version, text.size(),
                     fingerprint(text));
}

std::string_view text_in_binary(std::string_view binary, const JitLogs& logs) {
  const auto parts = tools::split_once(binary.substr(kBinaryTag.size()), '\n');
  const auto header = parts ? tools::split_once(parts->first, ' ') : std::nullopt;
  if (!header || header->second != seal_of(parts->second))
    logs.fail(Result::InvalidImage, "the binary is damaged, or is another driver's");
  const std::vector<Context*>& contexts = State::instance().thread().contexts;
  if (!contexts.empty() && header->first != contexts.back()->gpu->target().name())
    logs.fail(Result::NoBinaryForGpu, fmt::format("the binary is for {}", header->first));
  return parts->second;
}

void refuse_machine_code(std::string_view image) {
  const bool is_fat =
      image.starts_with("\x50\xed\x55\xba") || image.starts_with("\xb1\x43\x62\x46");
  require_supported(!is_fat && !image.starts_with("\177ELF"),
                    "the image is a cubin or a fatbin, and only PTX can be interpreted");
}

}  // namespace

JitLogs::JitLogs(unsigned count, const int* options, void** values) {
  require(count == 0 || (options != nullptr && values != nullptr));
  for (unsigned i = 0; i < count; ++i) {
    Log& log = options[i] < kErrorLog ? info_ : error_;
    if (options[i] == kInfoLog || options[i] == kErrorLog) log.text = static_cast<char*>(values[i]);
    if (options[i] != kInfoLogBytes && options[i] != kErrorLogBytes) continue;
    // A size stands in place of a pointer, and is an unsigned int.
    log.capacity = static_cast<unsigned>(std::bit_cast<std::size_t>(values[i]));
    log.length = &values[i];
  }
}

void JitLogs::Log::write(std::string_view message) const {
  if (text == nullptr || capacity == 0) return;
  const std::size_t written = message.copy(text, capacity - 1);
  text[written] = '\0';
  *length = std::bit_cast<void*>(written);
}

void JitLogs::fail(Result result, std::string_view message) const {
  info_.write("");
  error_.write(message);
  if (error_.text == nullptr || result == Result::NotSupported) State::report(message);
  throw result;
}

void JitLogs::succeed() const {
  info_.write("");
  error_.write("");
}

Module read_image(std::string_view image, const JitLogs& logs, const char* name) {
  refuse_machine_code(image);
  image = image.substr(0, image.find('\0'));
  const std::string_view text = image.starts_with(kBinaryTag) ? text_in_binary(image, logs) : image;
  if (text.find(".version") == std::string_view::npos)
    logs.fail(Result::InvalidImage, "the image is not PTX: it has no .version");
  if (std::any_of(text.begin(), text.end(), [](char c) { return static_cast<u8>(c) > 127; }))
    logs.fail(Result::InvalidPtx, "the text is not ASCII");
  try {
    Module module = Module::parse(std::string(text), name != nullptr ? name : "ptx");
    if (module.version() > newest_isa(State::instance().settings.version)) {
      logs.fail(Result::UnsupportedPtxVersion,
                fmt::format("unsupported .version {}", module.version().text()));
    }
    const Report report = validate(module, {.checks = Checks::Cheap});
    if (report.has_errors()) logs.fail(Result::InvalidPtx, to_text(report.findings()));
    return module;
  } catch (const ParseError& error) {
    logs.fail(Result::InvalidPtx, error.what());
  } catch (const ArgumentError& past_a_limit) {
    logs.fail(Result::InvalidPtx, past_a_limit.what());
  }
}

Module read_image(const void* image, const JitLogs& logs) {
  return read_image(std::string_view(&given(static_cast<const char*>(image))), logs);
}

Module read_image_file(const char* path, const JitLogs& logs) {
  try {
    return read_image(tools::read_file(&given(path), kMaxFileBytes), logs, path);
  } catch (const tools::FileError&) {
    throw Result::FileNotFound;
  }
}

std::shared_ptr<Interpreted> compile(const Module& module, const Gpu& gpu, const JitLogs& logs) {
  if (!module.target().runs_on(gpu.capability)) {
    logs.fail(Result::InvalidPtx,
              fmt::format("unsupported .target {}: the GPU has compute capability {}",
                          module.target().name(), gpu.capability.text()));
  }
  try {
    auto code = std::make_shared<Interpreted>(module);
    logs.succeed();
    return code;
  } catch (const JitError& error) {
    logs.fail(Result::InvalidPtx, error.log());
  } catch (const Unsupported& error) {
    logs.fail(Result::NotSupported, error.what());
  }
}

std::string binary_of(const Module& module, const Gpu& gpu) {
  return fmt::format("{}{} {}\n{}{}", kBinaryTag, gpu.target().name(), seal_of(module.text()),
                     module.text(), '\0');
}

}  // namespace ptxgen::standin
