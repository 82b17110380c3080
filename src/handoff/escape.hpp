#pragma once

#include "abi/marks.hpp"
#include "handoff/options.hpp"

namespace gpuseat::handoff {

// A way in which a command takes work out of its seat, and what the user is told.
struct Escape {
  layout::Mark mark;
  std::string cause;  // why the cap does not reach that work; empty if it does
  Words warnings;     // none if the work stays on the seat's cards
  std::string remedy;

  // The warnings, then the remedy.
  Words lines() const;
};

// The seat whose job starts a command. Empty for a command that is the job itself.
struct Origin {
  std::string seat;  // its id
  Words run;         // words that ask for one like it, such as "gpuseat run --memory 2G"
};

std::optional<Escape> find_escape(char* const* command, const Origin& origin = {});

}  // namespace gpuseat::handoff
