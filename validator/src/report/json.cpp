// Findings for programs: our own JSON, and SARIF.
#include <fmt/format.h>

#include <ptxgen/validator/rules.hpp>

#include "report/escape.hpp"

namespace ptxgen {
namespace {

using validator::json_string;

/// The version of our own JSON. It rises only if a field changes its meaning or goes away.
constexpr int kJsonVersion = 1;

template <class Elements, class Write>
std::string array_of(const Elements& elements, std::string_view line_break, Write write) {
  std::string text = "[";
  for (const auto& element : elements)
    text += fmt::format("{}{}{}", text.size() > 1 ? "," : "", line_break, write(element));
  return text + "]";
}

std::string position_fields(const Position& position) {
  return fmt::format(R"("file": {}, "line": {}, "column": {})", json_string(position.file),
                     position.line, position.column);
}

std::string location_fields(const Location& location) {
  std::string fields = position_fields(location);
  if (location.source)
    fields += fmt::format(R"(, "source": {{{}}})", position_fields(*location.source));
  return fields;
}

std::string json_of(const Finding& finding) {
  const std::string notes = array_of(finding.remarks, "\n    ", [](const Remark& remark) {
    return fmt::format(R"({{{}"message": {}}})",
                       remark.location ? location_fields(*remark.location) + ", " : "",
                       json_string(remark.message));
  });
  return fmt::format(R"({{{}, "severity": "{}", "rule": {}, "message": {}, "notes": {}}})",
                     location_fields(finding.location), name_of(finding.severity),
                     json_string(finding.rule), json_string(finding.message), notes);
}

std::string sarif_text(std::string_view text) {
  return fmt::format(R"({{"text": {}}})", json_string(text));
}

std::string sarif_place(const Position& position) {
  const std::string path = validator::percent_encoded(position.file, [](char c) {
    const bool is_alphanumeric = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    return !is_alphanumeric && std::string_view("-._~/").find(c) == std::string_view::npos;
  });
  return fmt::format(R"("physicalLocation": {{"artifactLocation": {{"uri": "{}{}"}}, )"
                     R"("region": {{"startLine": {}, "startColumn": {}}}}})",
                     path.starts_with('/') ? "file://" : "", path, std::max(position.line, 1),
                     std::max(position.column, 1));
}

std::string sarif_of(const Finding& finding) {
  std::string message = finding.message;
  std::vector<std::string> related;
  const auto relate = [&](const Position& position, std::string_view words) {
    related.push_back(fmt::format(R"({{"id": {}, {}, "message": {}}})", related.size(),
                                  sarif_place(position), sarif_text(words)));
  };
  if (finding.location.source) relate(*finding.location.source, "compiled from here");
  for (const Remark& remark : finding.remarks) {
    if (!remark.location) {
      message += fmt::format("\n{}", remark.message);
      continue;
    }
    relate(*remark.location, remark.message);
    if (remark.location->source) relate(*remark.location->source, remark.message);
  }
  return fmt::format(
      R"({{"ruleId": {}, "level": "{}", "message": {}, "locations": [{{{}}}], "relatedLocations": {}}})",
      json_string(finding.rule), name_of(finding.severity), sarif_text(message),
      sarif_place(finding.location), array_of(related, "", std::identity()));
}

std::string sarif_of_rule(const Rule& rule) {
  return fmt::format(R"({{"id": "{}", "shortDescription": {}, "fullDescription": {}, )"
                     R"("defaultConfiguration": {{"level": "{}"}}}})",
                     rule.name, sarif_text(rule.summary), sarif_text(rule.explanation),
                     name_of(rule.severity));
}

}  // namespace

std::string to_json(std::span<const Finding> findings) {
  return fmt::format("{{\"version\": {}, \"diagnostics\": {}}}\n", kJsonVersion,
                     array_of(findings, "\n  ", json_of));
}

std::string to_sarif(std::span<const Finding> findings) {
  return fmt::format(R"({{"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
"version": "2.1.0", "runs": [{{
"tool": {{"driver": {{"name": "ptx-lint", "version": "{}", "rules": {}}}}},
"results": {}}}]}}
)",
                     PTXGEN_VERSION, array_of(all_rules(), "\n  ", sarif_of_rule),
                     array_of(findings, "\n  ", sarif_of));
}

}  // namespace ptxgen
