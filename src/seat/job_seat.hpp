#pragma once

#include "ledger/marks.hpp"
#include "prepare/environment.hpp"
#include "prepare/reach.hpp"
#include "ranks/joint_claim.hpp"

namespace gpuseat {

// What may follow the message of a NoGpuError.
constexpr std::string_view k_or_cpu_hint = " (or add --or-cpu to run without)";

// Whom a seat is for, as far as that is known.
struct Occupant {
  char** command = nullptr;  // one that is about to start in it
  pid_t process = 0;         // or one that is already running, and cannot load the shim
  bool limits_its_frameworks = false;
  bool may_be_rank = false;  // if a launcher started it, its job's local ranks share the seat
  bool has_shim = true;      // a program that links the library has none beside it
};

// What every way of getting a seat has in common: from a request to the job's environment.
class JobSeat {
public:
  enum class Mode { preview, claim };

  JobSeat(const Request& request, Mode mode, const Occupant& occupant,
          const ClaimListener& listener);

  const Environment& environment() const { return m_environment; }

  // Null on the CPU.
  Claim* claim() { return m_claim ? &*m_claim : nullptr; }

  // The claim's devices, with their names and sizes.
  std::vector<Device> describe_devices();

  void close_driver() { m_probe.reset(); }

  // Executes `command` in the seat, in place of this process. Throws CannotExecute.
  // `escape` is a way out of the seat that the user has been told of.
  [[noreturn]] void become(char** command, std::optional<layout::Mark> escape = {});

private:
  void seat(const Request& request, Mode mode, const Occupant& occupant,
            const ClaimListener& listener);
  void tune(const Request& request, const Occupant& occupant, const ClaimListener& listener);
  void preview(const Request& request, const ClaimListener& listener);
  void take_seat(const Request& request, const Occupant& occupant, const ClaimListener& listener);

  std::optional<Probe> m_probe;
  std::optional<Ledger> m_ledger;
  std::optional<JointClaim> m_joint;
  std::optional<Claim> m_claim;
  Environment m_environment;
};

}  // namespace gpuseat
