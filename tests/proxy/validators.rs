//! How a request names a version: by tag or by date.

use crate::rig::{Answer, Blog, FEED, HOUR, REFRESH, Reader, Rig, SECOND, START, Validators, http_date};

/// Three versions a minute apart, whose newest posts are 3, 4 and 5.
async fn three_versions() -> (Rig, [Answer; 3]) {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let versions = [rig.get(FEED).await, rig.show(blog.publish(1)).await, rig.show(blog.publish(1)).await];
    (rig, versions)
}

#[tokio::test]
async fn the_validators_are_ours_not_the_origins() {
    let rig = Rig::serving(Blog::rss().with_posts(3).page().validators(Validators::Frozen)).await;
    let answer = rig.get(FEED).await;
    assert!(!answer.tag().contains("frozen"));
    assert_eq!(answer.date(), http_date(START));
    assert_eq!(rig.get(FEED).having("\"frozen\"").await.status, 200);
}

#[tokio::test]
async fn the_current_version_gets_a_304_with_or_without_a_im() {
    let (rig, [.., current]) = three_versions().await;
    let asks = || [rig.get(FEED).having(current.tag()), rig.get(FEED).since(current.date())];
    for ask in asks().into_iter().chain(asks().map(|ask| ask.a_im())) {
        let answer = ask.await;
        assert_eq!((answer.status, answer.wire.len()), (304, 0));
    }
}

#[tokio::test]
async fn a_im_without_a_known_version_gets_the_full_feed() {
    let (rig, _) = three_versions().await;
    assert_eq!(rig.get(FEED).a_im().await.full(), [5, 4, 3, 2, 1]);
    for tag in ["\"0123456789A\"", "\"somebody-elses\"", "\"\""] {
        assert_eq!(rig.get(FEED).a_im().having(tag).await.full(), [5, 4, 3, 2, 1], "{tag}");
    }
}

#[tokio::test]
async fn another_feeds_tag_is_unknown() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let foreign = rig.get(FEED).await;
    rig.origin.serve("/other", blog.publish(1));
    assert_eq!(rig.get("/other").a_im().having(foreign.tag()).await.full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn a_mangled_tag_still_names_its_version() {
    let (rig, [_, previous, current]) = three_versions().await;
    for form in ["W/\"@\"", "\"@-gzip\"", "@", "\"@-br\"", "W/\"@-gz-gzip\""] {
        let mangled = |answer: &Answer| form.replace('@', answer.tag().trim_matches('"'));
        assert_eq!(rig.get(FEED).having(&mangled(&current)).await.status, 304, "{form}");
        assert_eq!(rig.get(FEED).a_im().having(&mangled(&previous)).await.delta(), [5], "{form}");
    }
}

#[tokio::test]
async fn of_several_tags_the_newest_known_is_the_base() {
    let (rig, versions) = three_versions().await;
    let [first, second, current] = versions.each_ref().map(Answer::tag);
    for list in [format!("{first}, \"0123456789A\", {second}"), format!("{second}, {first}")] {
        assert_eq!(rig.get(FEED).a_im().having(&list).await.delta(), [5], "{list}");
    }
    assert_eq!(rig.get(FEED).a_im().having(first).having(current).await.status, 304);
}

#[tokio::test]
async fn a_tag_wins_over_a_date() {
    let (rig, [first, second, current]) = three_versions().await;
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).since(current.date()).await.delta(), [5, 4]);
    assert_eq!(rig.get(FEED).a_im().having("\"0123456789A\"").since(second.date()).await.status, 200);
    assert_eq!(rig.get(FEED).a_im().having(current.tag()).since(first.date()).await.status, 304);
}

#[tokio::test]
async fn a_date_that_we_issued_is_a_base() {
    let (rig, [first, second, _]) = three_versions().await;
    assert_eq!(rig.get(FEED).a_im().since(first.date()).await.delta(), [5, 4]);
    assert_eq!(rig.get(FEED).a_im().since(&second.date().replace("GMT", "+0000")).await.delta(), [5]);
    assert_eq!(rig.get(FEED).since(second.date()).await.status, 200);
}

#[tokio::test]
async fn any_other_date_gets_a_304_only_between_the_current_version_and_now() {
    let (rig, _) = three_versions().await;
    let current = rig.now();
    rig.advance(30 * SECOND);
    let dates = [(START - HOUR, 200), (START + SECOND, 200), (current + SECOND, 304), (rig.now() + HOUR, 200)];
    for (date, status) in dates.map(|(date, status)| (http_date(date), status)) {
        assert_eq!(rig.get(FEED).a_im().since(&date).await.status, status, "{date}");
    }
    assert_eq!(rig.get(FEED).a_im().since("yesterday").await.status, 200);
}

#[tokio::test]
async fn the_date_stands_still_while_the_feed_does() {
    let rig = Rig::serving(&Blog::rss().with_posts(3)).await;
    rig.get(FEED).await;
    rig.advance(REFRESH);
    let answer = rig.get(FEED).await;
    assert_eq!(answer.date(), http_date(START));
    assert_eq!(answer.header("date"), Some(&*http_date(rig.now())));
}

#[tokio::test]
async fn a_second_version_within_one_second_is_held_until_the_next() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with("refresh = \"0s\"").serving(&blog).await;
    let first = rig.get(FEED).await;
    rig.origin.take_requests();

    rig.serve(blog.publish(1));
    let waiting = rig.get(FEED).a_im().since(first.date()).spawn();
    rig.origin.received(1).await;
    rig.run_until_idle().await;
    assert!(!waiting.is_finished());

    rig.advance(SECOND);
    let answer = waiting.await.unwrap();
    assert_eq!(answer.delta(), [4]);
    assert_eq!(answer.date(), http_date(START + SECOND));
    assert_eq!(answer.header("date"), Some(answer.date()));
}

#[tokio::test]
async fn the_held_second_does_not_count_against_stale_wait() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with("refresh = \"0s\"\nstale_wait = \"100ms\"").serving(&blog).await;
    rig.get(FEED).await;
    rig.serve(blog.publish(1));
    let waiting = rig.get(FEED).spawn();
    rig.run_until_idle().await;
    assert!(!waiting.is_finished());
    rig.advance(SECOND / 2);
    rig.run_until_idle().await;
    rig.advance(SECOND / 2);
    assert_eq!(waiting.await.unwrap().full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn tags_and_dates_outlast_a_restart() {
    let mut blog = Blog::rss().with_posts(3);
    let mut rig = Rig::serving(&blog).await;
    let mut readers = [Reader::by_tag().subscribed(&rig).await, Reader::by_date().subscribed(&rig).await];
    rig.show(blog.publish(1)).await;
    rig.restart().await;
    rig.update(blog.publish(1));
    for reader in &mut readers {
        assert_eq!(reader.poll(&rig).await.delta(), [5, 4]);
    }
}
