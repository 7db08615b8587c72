#pragma once

#include <functional>
#include <string>
#include <thread>

namespace lockstep::test {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string authorization;
  std::string range;
};

// Answers one connection at a time on 127.0.0.1, with the bytes that `answer` returns, and closes
// it. If there are none it stays silent until the client gives up.
class LocalServer {
 public:
  explicit LocalServer(std::function<std::string(const HttpRequest&)> answer);
  ~LocalServer();
  LocalServer(const LocalServer&) = delete;
  LocalServer& operator=(const LocalServer&) = delete;

  const std::string& url() const { return url_; }

 private:
  void Serve(int connection) const;

  std::function<std::string(const HttpRequest&)> answer_;
  int listener_;
  std::string url_;
  std::thread thread_;
};

}  // namespace lockstep::test
