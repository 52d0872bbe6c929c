"""The tab Events shows what `longhold events` lists."""

from tests.support import packages


def test_the_tab_has_every_event_in_pages(site):
    ada = site.start(["web"]).reader("ada")
    for number in range(9):
        ticket = site.archive.deposit(packages.write("sip.zip", packages.uof(title=f"Part {number}")))
    site.archive.verify(ticket.identifier)
    first = ada.get(f"/holdings/{ticket.job.holding}", tab="events")
    second = ada.get(first.xpath("//a[.='Older events']/@href")[0])
    shown = [one.text_content().lower() for page in (first, second) for one in page.xpath("//ol/li/small")]
    assert shown[::-1] == [f"{event.detail.lower()}." for event in site.archive.events(ticket.identifier)]
    assert "Nothing matches" in ada.text(first.xpath("//a[.='See who has read it']/@href")[0])
