#include "cli/bench/client.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <exception>
#include <new>
#include <unordered_map>
#include <utility>

#include <curl/curl.h>

#include "base/error.h"
#include "base/system.h"

namespace lockstep::bench {
namespace {

constexpr std::size_t kKeptBytes = 4096;
constexpr long kConnectSeconds = 10;

struct Transfer {
  Exchange exchange;
  ExchangeResult result;
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};

  int Status() const {
    long status = 0;
    curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }
};

std::size_t OnBytes(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  try {
    std::string& start = transfer.result.start;
    start.append(data, std::min(size, kKeptBytes - start.size()));
    if (transfer.Status() == 200) transfer.exchange.on_bytes({data, size});
    return size;
  } catch (const std::exception& error) {  // It must not unwind through C.
    transfer.result.fault = error.what();
    return 0;
  }
}

// The message leaves out the details of one exchange, so that equal faults can be counted together.
std::string Explain(CURLcode code, const Transfer& transfer, Seconds timeout) {
  double connected = 0;
  curl_easy_getinfo(transfer.handle.get(), CURLINFO_PRETRANSFER_TIME, &connected);
  if (code == CURLE_OPERATION_TIMEDOUT && connected > 0) {
    return fmt::format("The reply took more than {} s. Lower the load, or raise --timeout.",
                       timeout.count());
  }
  if (code == CURLE_PARTIAL_FILE || code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR) {
    return "The server closed the connection before the reply's end.";
  }
  long number = 0;
  curl_easy_getinfo(transfer.handle.get(), CURLINFO_OS_ERRNO, &number);
  return fmt::format("The connection failed: {}.", number != 0
                                                       ? std::strerror(static_cast<int>(number))
                                                       : curl_easy_strerror(code));
}

}  // namespace

struct Client::State {
  static int OnSocket(CURL* /*handle*/, curl_socket_t socket, int what, void* context,
                      void* /*socket_context*/) {
    const int epoll = static_cast<State*>(context)->epoll;
    epoll_event event{.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                                ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                      .data = {.fd = socket}};
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
      epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
    }
    return 0;
  }

  ~State() {
    for (const auto& entry : transfers) curl_multi_remove_handle(multi, entry.first);
    transfers.clear();
    curl_multi_cleanup(multi);
    curl_slist_free_all(headers);
    close(epoll);
  }

  void Act(curl_socket_t socket) const {
    int unfinished = 0;
    curl_multi_socket_action(multi, socket, 0, &unfinished);
  }

  void EndFinished() {
    int queued = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi, &queued)) {
      const CURLcode code = message->data.result;
      const auto node = transfers.extract(message->easy_handle);
      Transfer& transfer = *node.mapped();
      transfer.result.status = transfer.Status();
      if (code != CURLE_OK && transfer.result.fault.empty()) {
        transfer.result.fault = Explain(code, transfer, options.timeout);
      }
      curl_multi_remove_handle(multi, node.key());
      transfer.exchange.on_end(transfer.result);
    }
  }

  ClientOptions options;
  int epoll = epoll_create1(EPOLL_CLOEXEC);
  CURLM* multi = curl_multi_init();
  curl_slist* headers = nullptr;
  std::unordered_map<CURL*, std::unique_ptr<Transfer>> transfers;
};

Client::Client(ClientOptions options) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  state_ = std::make_unique<State>();
  State& state = *state_;
  if (state.epoll < 0 || state.multi == nullptr) {
    throw Error("Cannot start the HTTP client: {}.", std::strerror(errno));
  }
  state.options = std::move(options);
  state.headers = curl_slist_append(state.headers, "Content-Type: application/json");
  state.headers = curl_slist_append(state.headers, "Expect:");  // It would cost a round trip.
  if (const auto& key = state.options.api_key) {
    state.headers = curl_slist_append(state.headers, ("Authorization: Bearer " + *key).c_str());
  }
  curl_multi_setopt(state.multi, CURLMOPT_SOCKETFUNCTION, &State::OnSocket);
  curl_multi_setopt(state.multi, CURLMOPT_SOCKETDATA, &state);
}

Client::~Client() = default;

int Client::running() const { return static_cast<int>(state_->transfers.size()); }

void Client::Start(Exchange exchange) {
  auto transfer = std::make_unique<Transfer>();
  CURL* curl = transfer->handle.get();
  if (curl == nullptr) throw std::bad_alloc();
  transfer->exchange = std::move(exchange);
  curl_easy_setopt(curl, CURLOPT_URL, transfer->exchange.url.c_str());
  if (const std::string& body = transfer->exchange.body; !body.empty()) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, state_->headers);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                   static_cast<long>(state_->options.timeout.count() * 1e3));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &OnBytes);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer.get());
  // Without this, libcurl would change the handler of SIGPIPE twice for every event.
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Some servers close a connection after each stream without saying so, and libcurl would then
  // send the next request twice.
  curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
  if (!GetEnv("no_proxy") && !GetEnv("NO_PROXY")) {
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "localhost,127.0.0.1,::1");
  }
  if (const auto bundle = GetEnv("SSL_CERT_FILE")) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }
  state_->transfers.emplace(curl, std::move(transfer));
  if (curl_multi_add_handle(state_->multi, curl) != CURLM_OK) throw std::bad_alloc();
}

void Client::Poll(Seconds patience) {
  long due = -1;
  curl_multi_timeout(state_->multi, &due);
  long wait = std::max(0L, std::lround(std::ceil(patience.count() * 1e3)));
  if (due >= 0) wait = std::min(wait, due);

  std::array<epoll_event, 256> ready;
  const int count = epoll_wait(state_->epoll, ready.data(), ready.size(), static_cast<int>(wait));
  for (int i = 0; i < count; ++i) state_->Act(ready[i].data.fd);
  state_->Act(CURL_SOCKET_TIMEOUT);
  state_->EndFinished();
}

}  // namespace lockstep::bench
