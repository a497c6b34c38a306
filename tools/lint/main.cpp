#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <thread>

#include "lint/options.hpp"
#include "support/files.hpp"

namespace ptxgen::lint {
namespace {

namespace fs = std::filesystem;

enum Status { kFine, kFindings, kCallAtFault };

constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;

/// One thing to check, and what came of it.
struct Job {
  std::string path;
  Report report{};
  std::string failure{};
};

/// The message of whatever `work` throws, or nothing.
template <class Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    return "the host is out of memory";
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

void print(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}
/// On one line, since a file's name could otherwise drive a terminal or a workflow.
void complain(std::string message) {
  std::replace_if(
      message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, '?');
  print(stderr, fmt::format("ptx-lint: error: {}\n", message));
}

std::string read_standard_input() {
  std::string text;
  std::array<char, 65536> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), stdin)) {
    if (text.append(piece.data(), count).size() > kMaxFileBytes)
      throw tools::FileError("<stdin>",
                             fmt::format("is over the limit of {} bytes", kMaxFileBytes));
  }
  if (std::ferror(stdin) != 0) throw tools::FileError("<stdin>", "cannot read");
  return text;
}

std::vector<std::string> files_under(const std::string& folder) {
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".ptx" && (entry.is_regular_file() || !entry.exists()))
      files.push_back(entry.path().string());
  }
  // A check that passes because it saw nothing is worse than one that fails.
  if (files.empty()) throw tools::FileError(folder, "there is no .ptx file in it");
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<Job> jobs_for(const std::vector<std::string>& paths) {
  if (std::count(paths.begin(), paths.end(), "-") > 1)
    throw ArgumentError("standard input can be read only once");
  std::vector<Job> jobs;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (path == "-" || !fs::is_directory(path, ignored)) {
      jobs.push_back({path});
      continue;
    }
    const std::string failure = failure_of([&] {
      for (std::string& file : files_under(path)) jobs.push_back({std::move(file)});
    });
    if (!failure.empty()) jobs.push_back({path, {}, failure});
  }
  return jobs;
}

void run_all(std::vector<Job>& jobs, const Options& options) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < jobs.size(); i = next++) {
      Job& job = jobs[i];
      if (!job.failure.empty()) continue;
      job.failure = failure_of([&] {
        const bool is_piped = job.path == "-";
        job.report =
            validate(is_piped ? read_standard_input() : tools::read_file(job.path, kMaxFileBytes),
                     is_piped ? "<stdin>" : job.path, options.validation);
      });
    }
  };
  const std::size_t threads = std::min<std::size_t>(
      options.jobs != 0 ? options.jobs : std::thread::hardware_concurrency(), jobs.size());
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(work);
  work();
}

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(STDOUT_FILENO) != 0 && (refusal == nullptr || *refusal == '\0');
}

std::string format(std::span<const Finding> findings, const Options& options) {
  switch (options.format) {
    case Format::Json: return to_json(findings);
    case Format::Sarif: return to_sarif(findings);
    case Format::Github: return to_github(findings);
    default: return to_text(findings, options.colour.value_or(wants_colour()));
  }
}

/// An analysis that stopped short is no clean result.
bool fails_the_run(const Finding& finding, const Options& options) {
  const bool is_doubt =
      finding.severity == Severity::Warning || finding.rule == "incomplete-analysis";
  return finding.severity == Severity::Error || (is_doubt && options.fails_on_warnings);
}

std::string summary_of(std::span<const Job> jobs) {
  int errors = 0;
  int warnings = 0;
  int whole_entries = 0;
  std::size_t entries = 0;
  for (const Job& job : jobs) {
    errors += job.report.count(Severity::Error);
    warnings += job.report.count(Severity::Warning);
    whole_entries += job.report.whole_entries();
    entries += job.report.entries().size();
  }
  return fmt::format("{} error{} and {} warning{}; {} of {} {} analysed whole\n", errors,
                     errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s", whole_entries,
                     entries, entries == 1 ? "entry" : "entries");
}

Status lint(const Options& options) {
  std::vector<Job> jobs = jobs_for(options.paths);
  run_all(jobs, options);

  std::vector<Finding> findings;
  const auto fails = [&](const Finding& finding) { return fails_the_run(finding, options); };
  bool has_failed = false;
  for (const Job& job : jobs) {
    if (!job.failure.empty()) complain(job.failure);
    has_failed |= !job.failure.empty();
    std::copy_if(job.report.findings().begin(), job.report.findings().end(),
                 std::back_inserter(findings), [&](const Finding& finding) {
                   return options.shows_notes || finding.severity != Severity::Note ||
                          fails(finding);
                 });
  }
  for (const auto& block : options.validation.blocks) {
    const std::string& entry = block.first;
    const auto has_entry = [&](const Job& job) {
      return std::count(job.report.entries().begin(), job.report.entries().end(), entry) != 0;
    };
    if (entry.empty() || std::any_of(jobs.begin(), jobs.end(), has_entry)) continue;
    complain(fmt::format("--block: there is no entry '{}' in any of the files", entry));
    has_failed = true;
  }
  print(stdout, format(findings, options));
  std::fflush(stdout);
  print(stderr, summary_of(jobs));
  if (has_failed) return kCallAtFault;
  return std::any_of(findings.begin(), findings.end(), fails) ? kFindings : kFine;
}

std::string wrapped(std::string_view text) {
  constexpr std::size_t kWidth = 80;
  std::string lines;
  while (text.size() > kWidth) {
    const std::size_t end = text.rfind(' ', kWidth);
    lines.append(text.substr(0, end)).append("\n");
    text.remove_prefix(end + 1);
  }
  return lines.append(text);
}

Status run(const Options& options) {
  if (options.explained_rule) {
    const Rule& rule = rule_named(*options.explained_rule);
    print(stdout, fmt::format("{} ({}): {}\n\n{}\n\nFaulty:\n\n{}\nCorrected:\n\n{}", rule.name,
                              name_of(rule.severity), rule.summary, wrapped(rule.explanation),
                              rule.faulty, rule.corrected));
    return kFine;
  }
  if (!options.lists_rules) return lint(options);
  for (const Rule& rule : all_rules()) {
    print(stdout, fmt::format("{:<25}{:<7}{}{}\n", rule.name, name_of(rule.severity),
                              rule.needs_a_run ? "in a run: " : "", rule.summary));
  }
  return kFine;
}

}  // namespace
}  // namespace ptxgen::lint

int main(int argc, char** argv) {
  using namespace ptxgen::lint;
  Status status = kFine;
  const std::string failure = failure_of([&] {
    if (const std::optional<Options> options = parse_command_line(argc, argv))
      status = run(*options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw ptxgen::Error("cannot write to standard output");
  });
  if (failure.empty()) return status;
  complain(failure);
  return kCallAtFault;
}
