#pragma once

#include <gpuseat/types.hpp>
#include <memory>
#include <vector>

namespace gpuseat {

class JobSeat;

// What a public Seat holds. It keeps the internal headers, which have a Seat too, away from that.
class Holding {
public:
  explicit Holding(const Options& options);
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding();

  const std::vector<Gpu>& gpus() const { return m_gpus; }

private:
  struct Change {
    std::string name;
    std::optional<std::string> before;
    std::string after;
  };

  void take_seat(const Options& options);
  // The first change to the variable by this holding or a later one.
  Change* find_change(const std::string& name);

  // All of the process's holdings in the order of their claims, as they may end in any order.
  Holding* m_previous = nullptr;
  Holding* m_next = nullptr;

  std::unique_ptr<JobSeat> m_seating;
  int m_cleaner_guard = -1;
  std::vector<Gpu> m_gpus;
  std::vector<Change> m_changes;
};

}  // namespace gpuseat
