;; SBCL stops threads for its collector by one signal, interrupts them by SIGURG, and handles an
;; exhausted stack in its SIGSEGV handler.
(defun churn (seed)
  (loop for n below 30
        sum (funcall (compile nil `(lambda () (reduce #'+ (sort (loop for i below 20000 collect (mod (* i ,n ,seed) 997)) #'<)))))))

(defun endless (n) (1+ (endless (1+ n))))

(let* ((answered (sb-thread:make-semaphore))
       (done nil)
       (spinner (sb-thread:make-thread (lambda () (loop until done do (sb-thread:barrier (:read))))))
       (workers (loop for seed from 1 to 2 collect (sb-thread:make-thread #'churn :arguments (list seed)))))
  (print (mapcar #'sb-thread:join-thread workers))
  (print (loop repeat 300
               do (sb-thread:interrupt-thread spinner (lambda () (sb-thread:signal-semaphore answered)))
               count (sb-thread:wait-on-semaphore answered :timeout 10)))
  (setf done t)
  (sb-thread:join-thread spinner))
(print (handler-case (endless 0) (storage-condition () :exhausted)))
