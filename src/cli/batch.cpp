#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "batch/json.hpp"
#include "batch/report.hpp"
#include "cli/command.hpp"
#include "cli/diagnose.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "cli/seating.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "prepare/preload.hpp"
#include "prepare/reach.hpp"
#include "probe/ranks.hpp"

namespace gpuseat::cli {
namespace {

using namespace batch;
using Verdict = TrialResult::Verdict;

constexpr int k_exit_no_answer = 1;

Options options_of(const Invocation& invocation) {
  return parse_options([&](std::string_view name) { return invocation.option(name); });
}

std::optional<std::string> out_of_memory_in(const std::string& log) {
  for (const LogFinding& finding : explain_log(log)) {
    if (finding.cause == "out-of-memory") {
      return finding.evidence;
    }
  }
  return std::nullopt;
}

// Explain's finding, else the log's last line.
void show_cause(const std::string& log) {
  constexpr size_t k_width = 200;
  if (const auto findings = explain_log(log); !findings.empty()) {
    say(fmt::format("{}: {}", findings[0].title,
                    shorten(printable(findings[0].evidence), k_width)));
    for (const std::string& fix : findings[0].fixes) {
      say("  " + fix);
    }
  } else if (const std::string line = last_line_of(log); !line.empty()) {
    say("its last line: " + shorten(printable(line), k_width));
  }
}

std::string why_stopped(const TrialResult& result, const Search& search, char** command) {
  std::string what = fmt::format("failed ({}), and not for lack of GPU memory", result.remark);
  if (result.verdict == Verdict::no_gpu) {
    const std::string unseen = why_preload_misses(command);
    what = unseen.empty() ? "never touched the GPU, so there is nothing to measure"
                          : "cannot be measured, as " + unseen;
  }
  return fmt::format("at size {} the command {}; {}; its output is in {}", result.trial.size, what,
                     describe_last_fit(search), result.log);
}

BatchSize size_of(const TrialResult& result) {
  return result.trial.size;
}

// Returns why there is no answer; empty if there is one.
std::string run_trials(Runner& runner, Search& search, std::vector<TrialResult>& results,
                       char** command, const std::function<void(const std::string&)>& notice) {
  while (const auto size = search.next()) {
    const TrialResult& result = results.emplace_back(runner.run(*size));
    if (result.verdict == Verdict::cannot_execute) {
      throw CannotExecute{result.exec_error};
    }
    if (result.verdict == Verdict::failed || result.verdict == Verdict::no_gpu) {
      return why_stopped(result, search, command);
    }
    search.record(result.trial);
    notice(describe_trial(search, result.trial) + (result.remark.empty() ? "" : ": ") +
           result.remark + (result.log.empty() ? "" : "; its output is in ") + result.log);
  }
  // Only a larger size that got further shows that the denial did not matter.
  if (const BatchSize first = results[0].trial.size;
      runner.excused_a_denial() && search.flat_since() == first) {
    return fmt::format(
        "no size is known to fit: even at {} the command was refused memory, though it did not "
        "fail; let it fail when memory runs out, or ask for more",
        first);
  }
  if (const auto fit = std::ranges::find(results, search.largest_fit(), size_of);
      fit != results.end() && fit->cut_short) {
    return fmt::format(
        "no answer, as size {} had less memory when its time was up than a smaller one needed; the "
        "last size that surely fitted was {}; raise --trial-time",
        search.largest_fit(), largest_sure_fit(results));
  }
  return search.outcome() == Search::Outcome::found ? "" : why_no_answer(search);
}

int search_in(Seating& seating, const Invocation& invocation, const Options& options, bool quiet) {
  const auto notice = [quiet](const std::string& text) { quiet ? void() : say(text); };
  const File guard = seating.claim()->publication->directory().guard_from_cleaner();
  Runner runner(invocation.program, options, *seating.claim(), seating.environment(),
                {notice, out_of_memory_in});
  Search search(options.sizes, runner.limits());
  std::vector<TrialResult> results;
  std::string failure;
  try {
    failure = run_trials(runner, search, results, invocation.program, notice);
  } catch (const Interrupted&) {
    say("interrupted; " + describe_last_fit(search));
    throw;
  }

  failure.empty() ? notice(describe_answer(search)) : say(failure);
  // After a refusal any failure counts as too large. If nothing fits, the cause may be another.
  if (const TrialResult& last = results.back();
      last.verdict == Verdict::failed || last.verdict == Verdict::no_gpu ||
      (search.largest_fit() == 0 && !out_of_memory_in(last.log))) {
    show_cause(last.log);
  }
  if (invocation.json) {
    print(result_json(search, results, failure));
  } else if (failure.empty()) {
    print(fmt::format("{}\n", search.largest_fit()));
  }
  return failure.empty() ? 0 : k_exit_no_answer;
}

Seating seat_for(const Request& request, char** command) {
  try {
    return {request, Seating::Mode::claim, {.command = command}};
  } catch (const NoGpuError& error) {
    const std::string_view message = error.what();
    throw NoGpuError("{}", message.substr(0, message.rfind(k_or_cpu_hint)));
  }
}

int batch_command(const Invocation& invocation) {
  const Options options = options_of(invocation);
  Request request = invocation.settings.request();
  if (request.cpu) {
    throw RequestError("batch measures GPU memory, so it needs a GPU; leave out --cpu");
  }
  if (const auto rank = request.alone ? std::nullopt : local_rank();
      rank && (rank->count > 1 || rank->spans_hosts)) {
    throw RequestError(
        "this is one of several ranks of {0}, which cannot search one by one; put gpuseat first, "
        "as in 'gpuseat batch --gpus 4 -- {0} ...'",
        rank->launcher);
  }
  request.or_cpu = false;
  // Memory that is taken in advance says nothing about the size.
  request.alloc = AllocMode::growth;
  request.alloc_is_flag = true;
  keep_support_files();
  try {
    Seating seating = seat_for(request, invocation.program);
    seating.close_driver();
    const int status = search_in(seating, invocation, options, request.quiet);
    seating.claim()->publication->leave();  // it tells the queue when this user was last served
    return status;
  } catch (const Interrupted& interrupted) {
    interrupted.die();
  } catch (const CannotExecute& failure) {
    const Error error("{}", failure.message(invocation.program[0]));
    say(error.what());
    print(invocation.json ? error_json(error) : "");
    return failure.exit_status();
  }
}

std::string read_line() {
  constexpr size_t k_longest = 1 << 16;
  std::string line;
  for (char next = 0; line.size() < k_longest &&
                      TEMP_FAILURE_RETRY(read(STDIN_FILENO, &next, 1)) == 1 && next != '\n';) {
    line += next;
  }
  return line;
}

int batch_search_command(const Invocation& invocation) {
  const Options options = options_of(invocation);
  Search search(options.sizes, options.limits_in(parse_memory_line(read_line())));
  print(progress_json(search));
  while (const auto size = search.next()) {
    search.record(parse_trial_line(read_line(), *size, search.limits().size()));
    print(progress_json(search));
  }
  return search.outcome() == Search::Outcome::found ? 0 : k_exit_no_answer;
}

constexpr CommandOption k_options[] = {
    {"min", "N", "The smallest size to try. Default: 1."},
    {"max", "N", "The largest size to try. Default: none."},
    {"headroom", "SIZE", "What must stay free on each GPU, like 2G or 0. Default: 10%."},
    {"multiple-of", "N", "Try only multiples of N."},
    {"power-of-two", "", "Try only powers of two."},
    {"dataset-size", "N", "The number of samples. A batch is at most a tenth of it."},
    {"trial-time", "DURATION",
     "End a trial, as one that fits, once it has run this long on the GPU. That can miss a later "
     "peak, such as an evaluation's."},
};

}  // namespace

constexpr Command k_batch_command{
    "batch",
    "Find the largest batch size that fits, by running COMMAND.",
    "gpuseat batch -- python train.py --steps 3 --batch-size {}\n"
    "size=$(gpuseat batch --memory 8G --trial-time 30s -- python train.py -b {})\n"
    "# Each {} becomes the size, which is also in GPUSEAT_BATCH_SIZE.\n"
    "# Warning: trials really run the script, so it may overwrite checkpoints\n"
    "# and logs. They get GPUSEAT_TRIAL=1 and WANDB_MODE=disabled.",
    Command::k_job_settings | Command::k_program | Command::k_json,
    batch_command,
    k_options};

constexpr Command k_batch_search_command{
    "search",
    "The search of batch, for a program that runs its own trials.",
    "gpuseat search --json --max 512\n"
    "# Write {\"memory\": [BYTES]}, with a number for each GPU. Then answer each\n"
    "# {\"try\": N} with {\"fits\": true, \"peaks\": [BYTES]} or {\"fits\": false}.",
    Command::k_no_settings | Command::k_json,
    batch_search_command,
    std::span(k_options).first(std::size(k_options) - 1)};

}  // namespace gpuseat::cli
