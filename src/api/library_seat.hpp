#pragma once

#include <gpuseat/types.hpp>
#include <memory>
#include <vector>

namespace gpuseat {

struct PreparedJob;

// What is behind a public Seat. It is a class apart because the ledger's records have a Seat too,
// and no file can see both.
class LibrarySeat {
public:
  explicit LibrarySeat(const Options& options);
  LibrarySeat(const LibrarySeat&) = delete;
  LibrarySeat& operator=(const LibrarySeat&) = delete;
  ~LibrarySeat();

  const std::vector<Gpu>& gpus() const { return m_gpus; }

private:
  struct Change {
    std::string name;
    std::optional<std::string> before;
    std::string after;
  };

  void take_seat(const Options& options);
  // The first change to the variable by this seat or a later one.
  Change* find_change(const std::string& name);

  // All of the process's seats in the order of their claims, as they may end in any order.
  LibrarySeat* m_previous = nullptr;
  LibrarySeat* m_next = nullptr;

  std::unique_ptr<PreparedJob> m_job;
  std::vector<Gpu> m_gpus;
  std::vector<Change> m_changes;
};

}  // namespace gpuseat
