#include "mock_hub.h"

#include <array>
#include <utility>

#include <fmt/core.h>
#include <openssl/sha.h>

namespace lockstep::test {
namespace {

std::string Content(const HttpRequest& request, const std::string& etag, const std::string& body) {
  const std::string headers = fmt::format("ETag: W/\"{}\"\r\n", etag);
  if (request.method == "HEAD") {
    const std::string reply = HttpReply(200, headers, body);
    return reply.substr(0, reply.size() - body.size());
  }
  if (request.range.empty()) return HttpReply(200, headers, body);
  const auto first = std::stoul(request.range.substr(request.range.find('=') + 1));
  if (first >= body.size()) return HttpReply(416);
  return HttpReply(
      206, fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, body.size() - 1, body.size()),
      body.substr(first));
}

}  // namespace

std::string HttpReply(int status, const std::string& headers, const std::string& body) {
  return fmt::format("HTTP/1.1 {} Status\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                     status, body.size(), headers, body);
}

std::string Sha256(const std::string& bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

void MockHub::Publish(const std::string& commit, Files files) {
  const std::scoped_lock lock(mutex_);
  commit_ = commit;
  files_ = std::move(files);
}

void MockHub::SetFault(Fault fault) {
  const std::scoped_lock lock(mutex_);
  fault_ = std::move(fault);
}

std::vector<HttpRequest> MockHub::TakeRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

std::string MockHub::Answer(const HttpRequest& request) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back(request);
  std::string reply = Route(request);
  if (fault_) fault_(request, reply);
  return reply;
}

std::string MockHub::Route(const HttpRequest& request) const {
  std::string rest = request.path;
  const auto take = [&](const std::string& prefix) {
    const bool found = rest.starts_with(prefix);
    if (found) rest.erase(0, prefix.size());
    return found;
  };
  if (take("/storage/")) return Content(request, "of-the-storage", files_.at(rest));
  if (take("/small/"))
    return Content(request, Sha256(files_.at(rest)).substr(0, 40), files_.at(rest));
  if (!take("/acme/tiny/resolve/")) return HttpReply(401, "X-Error-Code: RepoNotFound\r\n");
  if (!take("main/") && !take("refs%2Fpr%2F1/") && !take(commit_ + "/")) {
    return HttpReply(404, "X-Error-Code: RevisionNotFound\r\n");
  }

  const std::string commit = "X-Repo-Commit: " + commit_ + "\r\n";
  const auto file = files_.find(rest);
  if (file == files_.end()) return HttpReply(404, commit + "X-Error-Code: EntryNotFound\r\n");
  if (!rest.ends_with(".safetensors")) {
    return HttpReply(307, commit + "Location: /small/" + rest + "\r\n");
  }
  return HttpReply(
      302,
      fmt::format("{}X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}/storage/{}\r\n",
                  commit, Sha256(file->second), file->second.size(), storage_.url(), rest));
}

}  // namespace lockstep::test
