#pragma once

#include "claim/claim.hpp"
#include "claim/local_rank.hpp"
#include "ledger/rank_file.hpp"

namespace gpuseat {

// One seat for all the local ranks of a job, since ranks that queue one by one can deadlock. The
// first to come claims it, and the others join.
class JointClaim {
public:
  JointClaim(LocalRank rank, Probe& probe, Ledger& ledger, ClaimListener listener);

  // As claim_seat. The request's --gpus counts for the host, and defaults to one for each rank.
  Claim claim(const Request& request, Cap cap);

  const LocalRank& rank() const { return m_rank; }

  // The position of this rank's own card among the seat's shares.
  unsigned place() const { return m_note.place; }

  // A free port, the same for all the ranks; 0 if there is none.
  unsigned agree_on_port();

  int descriptor() const { return m_rank_file.descriptor(); }

private:
  // How many ranks, with this one, may use the same cards: those that have said so, and at most.
  struct PeerCount {
    unsigned known;
    unsigned possible;
  };

  void arrive(const Request& request);
  PeerCount count_peers() const;
  Request for_peers(Request request, PeerCount peers) const;
  Claim join_or_claim(Request request, Cap cap, Moment deadline);
  std::optional<Claim> join_others(const Request& request);
  bool should_join(const Seat& seat, const RankNote& holder, const Request& request) const;
  void take_place(const Seat& seat);
  [[noreturn]] void refuse_crowding(unsigned ranks, unsigned gpus) const;

  LocalRank m_rank;
  Probe& m_probe;
  Ledger& m_ledger;
  ClaimListener m_listener;
  RankFile m_rank_file;
  RankNote m_note;
  std::vector<DeviceId> m_visible;  // in the order of the inherited mask
  std::vector<DeviceId> m_usable;
};

// For a job that has more ranks than GPUs.
Problem crowding_problem(size_t ranks, size_t gpus);

}  // namespace gpuseat
