#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "local_server.h"

namespace lockstep::test {

// `headers` are whole lines.
std::string HttpReply(int status, const std::string& headers = "", const std::string& body = "");

std::string Sha256(const std::string& bytes);

// Serves the repository "acme/tiny" as the hub does: small files behind a relative redirect, and
// weights behind a redirect to storage, which is a second server.
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;
  // May change the reply that is about to be sent. Runs on a server's thread.
  using Fault = std::function<void(const HttpRequest&, std::string& reply)>;

  const std::string& url() const { return hub_.url(); }

  // Makes `commit` what every branch points to.
  void Publish(const std::string& commit, Files files);
  void SetFault(Fault fault);

  // The requests since the last call. The paths of those to storage begin with "/storage/".
  std::vector<HttpRequest> TakeRequests();

 private:
  std::string Answer(const HttpRequest& request);
  std::string Route(const HttpRequest& request) const;

  std::mutex mutex_;
  std::string commit_;
  Files files_;
  Fault fault_;
  std::vector<HttpRequest> requests_;
  LocalServer storage_{[this](const HttpRequest& request) { return Answer(request); }};
  LocalServer hub_{[this](const HttpRequest& request) { return Answer(request); }};
};

}  // namespace lockstep::test
