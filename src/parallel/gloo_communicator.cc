#include "parallel/gloo_communicator.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <exception>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/tcp/pair.h>

#include "base/check.h"
#include "base/ids.h"
#include "base/rank_fault.h"
#include "parallel/exchange.h"
#include "parallel/link_proof.h"

namespace lockstep {
namespace {

namespace transport = gloo::transport;
using namespace std::chrono_literals;

// Larger pieces would leave the cache between their copies.
constexpr std::int64_t kMaxPieceFloats = 131072;

// Every rank sends before it receives, so a piece must fit in a socket's buffer on every host, or
// all would wait for each other.
std::int64_t AgreeOnPieceFloats(const RankGroup& ranks) {
  std::int64_t bytes = 0;
  if (!(std::ifstream("/proc/sys/net/core/wmem_max") >> bytes)) bytes = 128 << 10;
  for (const auto& [theirs] : Exchange(ranks, std::array{bytes})) bytes = std::min(bytes, theirs);
  return std::min<std::int64_t>(bytes / sizeof(float), kMaxPieceFloats);
}

// Gloo either sleeps until a message comes, which costs several times an exchange, or polls and
// never yields, which starves the awaited rank if that needs the core. So we poll as long as the
// kernel seldom takes the core away in a wait, and make up for each time it does by sleeping in
// the waits that follow.
class Waiter {
 public:
  void Receive(transport::Pair& pair, transport::Buffer& buffer) {
    const auto now = std::chrono::steady_clock::now();
    const bool poll = now >= poll_from_;
    pair.setSync(/*enable=*/true, /*busyPoll=*/poll);
    if (!poll) return buffer.waitRecv();
    const std::chrono::nanoseconds before = TimeOffCore();
    buffer.waitRecv();
    const auto lost = std::min<std::chrono::nanoseconds>(TimeOffCore() - before, kLongestTurn);
    poll_from_ = std::max(poll_from_, now - kCredit) + kPenalty * lost;
  }

 private:
  // Polling thus loses a twentieth of the time at most, and a burst of 15 ms does not end it.
  static constexpr int kPenalty = 20;
  static constexpr auto kCredit = 300ms;
  static constexpr auto kLongestTurn = 50ms;  // A longer absence was a stop, not another's turn.

  // Grows only while this thread does not run.
  static std::chrono::nanoseconds TimeOffCore() {
    timespec used{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::steady_clock::now().time_since_epoch() - std::chrono::seconds(used.tv_sec) -
           std::chrono::nanoseconds(used.tv_nsec);
  }

  std::chrono::steady_clock::time_point poll_from_;
};

// Walks through one rank's columns of some matrices, row by row.
class ShareCursor {
 public:
  ShareCursor() = default;
  ShareCursor(std::span<const SplitMatrix> matrices, int rank) : matrices_(matrices), rank_(rank) {
    for (const SplitMatrix& split : matrices) {
      const Matrix share = ShareOf(split);
      left_ += std::int64_t{share.rows} * share.cols;
    }
  }

  bool done() const { return left_ == 0; }

  // Calls `copy(floats, their offset in the piece, count)` for the next piece, and returns its
  // size.
  template <typename Copy>
  std::int64_t NextPiece(std::int64_t most, Copy copy) {
    const std::int64_t size = std::min(left_, most);
    for (std::int64_t at = 0; at < size;) {
      const Matrix share = ShareOf(matrices_.front());
      if (share.cols == 0 || row_ == share.rows) {
        matrices_ = matrices_.subspan(1);
        row_ = 0;
        continue;
      }
      const auto count = static_cast<int>(std::min<std::int64_t>(share.cols - column_, size - at));
      copy(share.Row(row_) + column_, at, count);
      at += count;
      column_ = (column_ + count) % share.cols;
      if (column_ == 0) ++row_;
    }
    left_ -= size;
    return size;
  }

 private:
  Matrix ShareOf(const SplitMatrix& split) const {
    return split.matrix.Cols(split.bounds[rank_], split.bounds[rank_ + 1] - split.bounds[rank_]);
  }

  std::span<const SplitMatrix> matrices_;
  int rank_ = 0;
  int row_ = 0;
  int column_ = 0;
  std::int64_t left_ = 0;
};

struct Message {
  std::uint64_t shapes;  // A hash, by which a rank that is out of step is found, not believed.
  float piece[kMaxPieceFloats];
};

std::uint64_t HashShapes(std::span<const SplitMatrix> matrices) {
  std::uint64_t hash = 0;
  const auto add = [&](int number) { hash = (std::rotl(hash, 5) ^ number) * 0x9E3779B97F4A7C15; };
  for (const SplitMatrix& split : matrices) {
    add(split.matrix.rows);
    for (const int bound : split.bounds) add(bound);
  }
  return hash;
}

// Gloo's messages begin with a file and line of its source.
std::string_view ReasonOf(const std::exception& error) {
  const std::string_view what = error.what();
  const std::size_t end = what.find("] ");
  return what.starts_with('[') && end != std::string_view::npos ? what.substr(end + 2) : what;
}

// Gloo overlooks a failure of getaddrinfo, and goes on to read its result.
void RequireResolvable(const std::string& host) {
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), nullptr, nullptr, &found); status != 0) {
    throw Error("{}", gai_strerror(status));
  }
  freeaddrinfo(found);
}

// Gloo takes the first connection to a port without asking who it is, and trusts the offsets in
// what arrives. So the proof travels on the bare socket, which Gloo shows only to subclasses.
struct PairSocket : transport::tcp::Pair {
  static int Of(transport::Pair& pair) {
    return static_cast<transport::tcp::Pair&>(pair).*&PairSocket::fd_;
  }
};

// Each rank sends its share straight to every other: one hop, since a step waits for latency.
class GlooCommunicator final : public Communicator {
 public:
  explicit GlooCommunicator(const RankGroup& ranks) : rank_(ranks.rank), size_(ranks.size) {
    const std::vector<std::string> addresses = ranks.exchange(Listen(ranks));
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) Talk(rank, [&] { Connect(rank, addresses[rank]); });
    }
    // Its exchange also tells us that no rank's Gloo reads in the background any more.
    const LinkProof proof(ranks);
    piece_floats_ = AgreeOnPieceFloats(ranks);
    for (Peer& peer : peers_) Talk(peer.rank, [&] { proof.Send(SocketTo(peer), peer.rank); });
    for (Peer& peer : peers_) Talk(peer.rank, [&] { Admit(peer, proof); });
    // Starting after our own rank spreads the first messages over all receivers.
    std::rotate(peers_.begin(), peers_.begin() + rank_, peers_.end());
    // Gloo shrinks a socket's buffer to fit its first message, and then each send would wait for
    // the last to be acknowledged. So the first is as long as any.
    Send(piece_floats_);
    for (Peer& peer : peers_) Talk(peer.rank, [&] { peer.in->waitRecv(); });
  }

  void AllGather(std::span<const SplitMatrix> matrices) override {
    if (context_ == nullptr) throw RankFault("Rank {} has lost the others.", rank_);
    for (const SplitMatrix& split : matrices) {
      CHECK(Count(split.bounds) == size_ + 1 && split.bounds.back() <= split.matrix.cols,
            "{} bounds for {} ranks and {} columns", split.bounds.size(), size_, split.matrix.cols);
    }
    out_->shapes = HashShapes(matrices);
    ShareCursor own(matrices, rank_);
    for (Peer& peer : peers_) peer.share = {matrices, peer.rank};
    const auto complete = [](const Peer& peer) { return peer.share.done(); };
    while (!own.done() || !std::ranges::all_of(peers_, complete)) {
      if (!own.done()) SendPiece(own);
      for (auto peer = peers_.rbegin(); peer != peers_.rend(); ++peer) {
        if (!complete(*peer)) Talk(peer->rank, [&] { ReceivePiece(*peer); });
      }
    }
  }

 private:
  struct Peer {
    int rank = 0;
    std::unique_ptr<transport::Buffer> out;
    std::unique_ptr<transport::Buffer> in;
    ShareCursor share;  // What it has yet to send.
  };

  // Returns an address for each rank, all of one length. Our own is filler.
  std::string Listen(const RankGroup& ranks) {
    try {
      RequireResolvable(ranks.address);
      device_ = transport::tcp::CreateDevice(ranks.address.c_str());
      context_ = device_->createContext(rank_, size_);
      context_->setTimeout(std::chrono::ceil<std::chrono::milliseconds>(ranks.timeout));
      std::string addresses;
      for (int rank = 0; rank < size_; ++rank) {
        if (rank == rank_) continue;
        const std::vector<char> bytes = context_->createPair(rank)->address().bytes();
        addresses.resize(size_ * bytes.size());
        std::ranges::copy(bytes, addresses.begin() + rank * std::ssize(bytes));
      }
      return addresses;
    } catch (const std::exception& error) {
      throw ConfigError("Rank {} cannot listen on {}: {}. Give it an address of this host.", rank_,
                        ranks.address, ReasonOf(error));
    }
  }

  void Connect(int rank, std::string_view addresses) {
    const std::size_t length = addresses.size() / size_;
    const std::string_view address = addresses.substr(rank_ * length, length);
    transport::Pair& pair = *context_->getPair(rank);
    pair.connect({address.begin(), address.end()});
    pair.setSync(/*enable=*/true, /*busyPoll=*/false);
    peers_.push_back({.rank = rank});
  }

  int SocketTo(const Peer& peer) { return PairSocket::Of(*context_->getPair(peer.rank)); }

  // Until a link has buffers, nothing is sent on it, and nothing that arrives is stored.
  void Admit(Peer& peer, const LinkProof& proof) {
    proof.Expect(SocketTo(peer), peer.rank);
    transport::Pair& pair = *context_->getPair(peer.rank);
    peer.out = pair.createSendBuffer(rank_, out_.get(), sizeof(Message));
    peer.in = pair.createRecvBuffer(peer.rank, in_.get(), sizeof(Message));
  }

  void SendPiece(ShareCursor& own) {
    const std::int64_t floats =
        own.NextPiece(piece_floats_, [&](const float* from, std::int64_t at, int count) {
          std::copy_n(from, count, out_->piece + at);
        });
    Send(floats);
  }

  void Send(std::int64_t floats) {
    for (Peer& peer : peers_) {
      Talk(peer.rank, [&] {
        peer.out->send(0, sizeof out_->shapes + floats * sizeof(float));
        peer.out->waitSend();
      });
    }
  }

  void ReceivePiece(Peer& peer) {
    waiter_.Receive(*context_->getPair(peer.rank), *peer.in);
    if (in_->shapes != out_->shapes) throw Error("it is at another point of the model");
    peer.share.NextPiece(piece_floats_, [&](float* to, std::int64_t at, int count) {
      std::copy_n(in_->piece + at, count, to);
    });
  }

  // After a failure it hangs up on all, so that none has to wait for its timeout.
  template <typename Action>
  void Talk(int rank, const Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      peers_.clear();
      context_.reset();
      throw RankFault("Rank {} lost rank {}: {}.", rank_, rank, ReasonOf(error));
    }
  }

  int rank_;
  int size_;
  std::int64_t piece_floats_ = 0;
  // In Gloo's synchronous mode only waitRecv writes, so all peers can share these.
  std::unique_ptr<Message> out_ = std::make_unique<Message>();
  std::unique_ptr<Message> in_ = std::make_unique<Message>();
  std::shared_ptr<transport::Device> device_;
  std::shared_ptr<transport::Context> context_;  // Unset after a failure.
  std::vector<Peer> peers_;
  Waiter waiter_;
};

}  // namespace

std::unique_ptr<Communicator> ConnectGloo(const RankGroup& ranks) {
  std::signal(SIGPIPE, SIG_IGN);  // Gloo writes without MSG_NOSIGNAL.
  return std::make_unique<GlooCommunicator>(ranks);
}

}  // namespace lockstep
