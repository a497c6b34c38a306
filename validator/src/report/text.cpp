// Findings for people: on a terminal, and as GitHub annotations.
#include <fmt/format.h>

#include <ptxgen/validator/finding.hpp>

#include "report/escape.hpp"

namespace ptxgen {
namespace {

using validator::percent_encoded;
using validator::printable;

std::string text_of(const Position& position) {
  std::string text = printable(position.file);
  if (position.line != 0) text += fmt::format(":{}", position.line);
  if (position.line != 0 && position.column != 0) text += fmt::format(":{}", position.column);
  return text;
}

class Writer {
 public:
  explicit Writer(bool coloured) : coloured_(coloured) {}

  void write(const Finding& finding) {
    write(finding.location, finding.severity,
          painted(kBold, printable(finding.message)) + " [" + printable(finding.rule) + "]");
    for (const Remark& remark : finding.remarks)
      write(remark.location, Severity::Note, printable(remark.message));
  }

  std::string text;

 private:
  static constexpr std::string_view kBold = "1";
  static constexpr std::string_view kColours[] = {"1;36", "1;35", "1;31"};

  std::string painted(std::string_view style, const std::string& words) const {
    return coloured_ ? fmt::format("\x1b[{}m{}\x1b[0m", style, words) : words;
  }

  void write_heading(const Position* position, Severity severity, const std::string& message) {
    if (position != nullptr) text += painted(kBold, text_of(*position) + ":") + " ";
    text += painted(kColours[static_cast<int>(severity)], fmt::format("{}:", name_of(severity)));
    text += fmt::format(" {}\n", message);
  }

  void write(const std::optional<Location>& location, Severity severity,
             const std::string& message) {
    write_heading(location ? &*location : nullptr, severity, message);
    if (!location) return;
    const std::string line = printable(location->text);
    if (const std::size_t start = line.find_first_not_of(' '); start != std::string::npos)
      text += fmt::format("{:>5} | {}\n", location->line, line.substr(start));
    if (location->source) write_heading(&*location->source, Severity::Note, "compiled from here");
  }

  bool coloured_;
};

}  // namespace

std::string to_text(std::span<const Finding> findings, bool coloured) {
  Writer writer(coloured);
  for (const Finding& finding : findings) writer.write(finding);
  return writer.text;
}

std::string to_github(std::span<const Finding> findings) {
  const auto in_message = [](char c) { return c == '%' || c == '\r' || c == '\n'; };
  const auto in_property = [](char c) {
    return std::string_view("%\r\n:,").find(c) != std::string_view::npos;
  };
  std::string text;
  for (const Finding& finding : findings) {
    const Location& location = finding.location;
    std::string message = printable(finding.message);
    if (location.source) message += fmt::format("\ncompiled from {}", text_of(*location.source));
    for (const Remark& remark : finding.remarks) {
      message += '\n';
      if (remark.location) message += text_of(*remark.location) + ": ";
      message += printable(remark.message);
    }
    text += fmt::format("::{} file={},line={},col={},title={}::{}\n",
                        finding.severity == Severity::Note ? "notice" : name_of(finding.severity),
                        percent_encoded(validator::valid_utf8(location.file), in_property),
                        std::max(location.line, 1), std::max(location.column, 1),
                        percent_encoded(printable(finding.rule), in_property),
                        percent_encoded(message, in_message));
  }
  return text;
}

}  // namespace ptxgen
