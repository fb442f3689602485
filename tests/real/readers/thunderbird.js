// Polls a feed as "Get Messages" does, or subscribes to it if there is no folder yet. Gives the folder and its messages.
const [url, folderUri] = arguments;
const { FeedUtils } = ChromeUtils.importESModule("resource:///modules/FeedUtils.sys.mjs");
const { MailServices } = ChromeUtils.importESModule("resource:///modules/MailServices.sys.mjs");
const { NetUtil } = ChromeUtils.importESModule("resource://gre/modules/NetUtil.sys.mjs");

function source(folder, message) {
  const stream = folder.getMsgInputStream(message);
  const text = NetUtil.readInputStreamToString(stream, message.messageSize);
  stream.close();
  return text;
}

// Thunderbird has no event for the end of a download.
const download = new Promise((resolve) => {
  const notifier = FeedUtils.progressNotifier;
  const downloaded = notifier.downloaded;
  notifier.downloaded = (feed, ...outcome) => {
    notifier.downloaded = downloaded;
    resolve(feed);
    notifier.downloaded(feed, ...outcome);
  };
});

if (folderUri) {
  FeedUtils.downloadFeed(MailServices.folderLookup.getFolderForURL(folderUri), null, false, null);
} else {
  // The feeds of one account share a list of the ids that were seen, so each feed gets an account.
  const server = FeedUtils.createRssAccount().incomingServer;
  server.doBiff = false; // No polls on a timer.
  FeedUtils.subscribeToFeed(url, server.rootFolder);
}
return download.then(({ folder }) => [folder.URI, [...folder.messages].map((message) => source(folder, message))]);
