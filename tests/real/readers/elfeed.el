;; For each URL on standard input: polls it, and prints every stored entry's id and text as a line of JSON.
(package-initialize)
(require 'elfeed)
(require 'json)

(while t
  (setq elfeed-feeds (list (read-from-minibuffer "")))
  (elfeed-update)
  (while (> (elfeed-queue-count-total) 0)
    (accept-process-output nil 0.01))
  (let (items)
    (with-elfeed-db-visit (entry _feed)
      (push (vector (cdr (elfeed-entry-id entry)) (elfeed-deref (elfeed-entry-content entry))) items))
    (send-string-to-terminal (concat (json-encode (vconcat items)) "\n"))))
