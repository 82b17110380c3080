#include <unistd.h>

#include <cerrno>

#include "batch/json.hpp"
#include "cli/command.hpp"
#include "util/output.hpp"

namespace gpuseat::cli {
namespace {

constexpr int k_exit_no_answer = 1;

batch::Options batch_options(const Invocation& invocation) {
  return batch::parse_options([&](std::string_view name) { return invocation.option(name); });
}

int batch_command(const Invocation& invocation) {
  const batch::Options options = batch_options(invocation);
  try {
    const batch::Findings findings =
        find_batch_size(invocation.settings.request(), invocation.program, options);
    if (invocation.json) {
      print(result_json(findings));
    } else if (!findings.failure) {
      print(fmt::format("{}\n", findings.search.largest_fit()));
    }
    return findings.failure ? k_exit_no_answer : 0;
  } catch (const Interrupted& interrupted) {
    interrupted.die();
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
  const batch::Options options = batch_options(invocation);
  batch::Search search(options.sizes,
                       limits_within(batch::parse_memory_line(read_line()), options.headroom));
  print(progress_json(search));
  while (const auto size = search.next()) {
    search.record(batch::parse_trial_line(read_line(), *size, search.limits().size()));
    print(progress_json(search));
  }
  return search.outcome() == batch::Search::Outcome::found ? 0 : k_exit_no_answer;
}

constexpr CommandOption k_batch_options[] = {
    {"min", "N", "The smallest size to try. Default: 1."},
    {"max", "N", "The largest size to try. Default: none."},
    {"headroom", "SIZE", "What must stay free on each GPU, like 2G or 0. Default: 10%."},
    {"multiple-of", "N", "Try only multiples of N."},
    {"power-of-two", "", "Try only powers of two."},
    {"dataset-size", "N", "The number of samples. A batch is at most a tenth of it."},
    {"trial-steps", "N",
     "End a trial, as one that fits, after N training steps, and keep it from saving or logging "
     "anything. 3 is enough for most scripts."},
    {"trial-time", "DURATION",
     "End a trial, as one that fits, once it has run this long on the GPU. That can miss a later "
     "peak, such as an evaluation's."},
};

}  // namespace

constexpr Command k_batch_command{
    "batch",
    "Find the largest batch size that fits, by running COMMAND.",
    "gpuseat batch --trial-steps 3 -- python train.py --batch-size {}\n"
    "size=$(gpuseat batch --memory 8G --trial-time 30s -- python train.py -b {})\n"
    "# Each {} becomes the size, which is also in GPUSEAT_BATCH_SIZE. For {} itself,\n"
    "# write {{}}. Warning: trials really run the script, so without --trial-steps\n"
    "# it may overwrite checkpoints and logs. They get GPUSEAT_TRIAL=1.",
    Command::k_job_settings | Command::k_program | Command::k_json,
    batch_command,
    k_batch_options};

constexpr Command k_batch_search_command{
    "search",
    "The search of batch, for a program that runs its own trials.",
    "gpuseat search --json --max 512\n"
    "# Write {\"memory\": [BYTES]}, with a number for each GPU. Then answer each\n"
    "# {\"try\": N} with {\"fits\": true, \"peaks\": [BYTES]} or {\"fits\": false}.",
    Command::k_no_settings | Command::k_json,
    batch_search_command,
    std::span(k_batch_options).first(std::size(k_batch_options) - 2)};

}  // namespace gpuseat::cli
