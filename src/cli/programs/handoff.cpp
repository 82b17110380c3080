// gpuseat-handoff PATH NAME [ARGUMENT...]: what the shim starts in place of a program that could
// take the job out of its seat. It warns if that is so, and then becomes the program.
#include <fmt/core.h>
#include <unistd.h>

#include "handoff/escape.hpp"
#include "handoff/execute.hpp"
#include "ledger/codec.hpp"
#include "ledger/seat_processes.hpp"
#include "prepare/reach.hpp"
#include "util/output.hpp"
#include "util/programs.hpp"
#include "util/system.hpp"

namespace gpuseat::handoff {
namespace {

std::optional<Seat> own_seat() {
  const auto id = parse_id(environment_text(layout::k_seat_variable));
  const std::string name = layout::k_seat_prefix + format_id(id.value_or(0));
  const std::string path =
      fmt::format("{}/{}", environment_text(layout::k_directory_variable), name);
  constexpr size_t k_longest_record = 1 << 16;
  return decode_seat(read_file(path, k_longest_record).value_or(""), getuid());
}

// What asks for a seat like this one.
Words run_words(const Seat& seat) {
  Words words{"gpuseat", "run"};
  if (seat.shares.size() > 1) {
    words.insert(words.end(), {"--gpus", std::to_string(seat.shares.size())});
  }
  if (seat.is_slice()) {
    words.insert(words.end(), {"--memory", fmt::format("{}M", seat.shares[0].bytes / k_mib)});
  }
  return words;
}

// Once for each kind of escape, since scripts do such things in loops.
void warn(char* const* command) {
  const auto seat = own_seat();
  if (!seat) {
    return;
  }
  const auto escape = find_escape(command, {format_id(seat->id), run_words(*seat)});
  if (!escape || !mark_own_seat(escape->mark)) {
    return;
  }
  for (const std::string& line : escape->lines()) {
    say(line);
  }
  if (escape->warnings.empty() && seat->is_slice()) {
    say(std::string(k_uncapped_notice) + escape->cause);
  }
}

}  // namespace
}  // namespace gpuseat::handoff

int main(int argc, char** argv) {
  using namespace gpuseat;
  if (argc < 3) {
    say("gpuseat-handoff is for gpuseat's own use; see 'gpuseat --help'");
    return k_exit_error;
  }
  const std::string path = argv[1];
  char** const arguments = argv + 2;
  char* const name = arguments[0];
  // A caller may give the program any name.
  if (handoff::base_name(name) != handoff::base_name(path) || !find_program(name)) {
    arguments[0] = argv[1];
  }
  handoff::warn(arguments);
  arguments[0] = name;
  return report_failure(exec_error(path, handoff::execute_watched(path, arguments)));
}
